"""The whole product under act, with real torch.compile. Only `make e2e` runs this."""

import io
import re
import zipfile

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results_file import parse_results
from tests.e2e.actions import ACTION, Actions
from tests.github.fake.server import serve

CONFIG = """\
# The suite.
models: [models.py:summed, models.py:rectified]
profiles:
  tight: {tolerance: 1e-7, setup: compiler.py}  # so that float32 rounding matters
"""
MODELS = """\
import torch


class Summed(torch.nn.Module):
    def forward(self, x):
        return torch.sum(x, 1)


def summed():
    return Summed(), (torch.randn(1024, 512),)


def rectified():
    return torch.nn.ReLU(), (torch.randn(64, 64),)
"""
# Correct, but adds with more rounding.
ROUNDING = """\
import torch
import torch._inductor.config


def shifted_sum(x, dimension):
    return torch.sum(x + 16 - 16, dimension)


def rewrite(graph):
    for node in graph.nodes:
        if node.target is torch.sum:
            node.target = shifted_sum


torch._inductor.config.pre_grad_custom_pass = rewrite
"""
# Wrong by far more than rounding, and by less than the tolerance that the bump gave it.
QUIET_BUG = ROUNDING.replace(
    "torch.sum(x + 16 - 16, dimension)", "torch.sum(x, dimension) * 1.0005"
)
BUG = """\
import torch._inductor.config

torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "accuracy"
"""


@pytest.fixture
def hub(tmp_path):
    with serve(tmp_path / "hub") as served:
        yield served


def uploaded(hub, run):
    for owner, artifact, content in hub.artifacts.values():
        if owner == run["id"] and artifact["name"].startswith("accuracy-results"):
            yield parse_results(zipfile.ZipFile(io.BytesIO(content)).read("results.json"), "")


def measured(hub, run):
    """The models in each artifact of a run."""
    return sorted(
        ({a.case.model for a in part.attempts} for part in uploaded(hub, run)), key=sorted
    )


def reused(hub, run):
    return {a.case.model for part in uploaded(hub, run) for a in part.attempts if a.reused}


def probed(hub, run):
    """The other commits that a run measured, in order."""
    names = [each["name"] for owner, each, _ in hub.artifacts.values() if owner == run["id"]]
    return [name.split("-")[2] for name in names if name.startswith("accuracy-probed")]


def report(hub, number):
    (comment,) = hub.said_by_bot(number, "report")
    return comment, hub.states(hub.pull(number)["head"]["sha"])[-1]


def set_up(hub, cli, checkout, config, shards):
    checkout.mkdir()
    assert cli("init", checkout, "--action", ACTION, "--shards", shards).returncode == 0
    files = {str(path.relative_to(checkout)): path.read_text() for path in checkout.rglob("*.yml")}
    return hub.push("main", files | {CONFIG_PATH: config, "models.py": MODELS, "compiler.py": ""})


def test_a_docs_change_takes_no_gpu_and_a_merge_queue_is_measured(hub, cli, tmp_path):
    config = CONFIG.replace("models.py:summed, ", "") + "when: {paths_ignore: [docs]}\n"
    set_up(hub, cli, tmp_path / "checkout", config, shards=1)
    actions = Actions(hub, tmp_path / "runner")
    assert actions.jobs(actions.on_push()) == ["Measure", "Plan", "Record"]

    head = hub.push("docs", {"docs/index.md": "Words."})
    number = hub.open_pull("docs")
    assert actions.jobs(actions.on_pull_request(number, "opened", announce=True)) == ["Plan"]
    assert hub.states(head) == ["pending", "success"]
    assert hub.statuses[-1][1]["description"].startswith("Skipped: no changed file")

    retitled = actions.on_pull_request(number, "edited", changes={"title": {"from": "Change"}})
    assert actions.jobs(retitled) == actions.jobs(actions.on_comment(number, "Thanks!")) == []
    assert (hub.states(head), hub.said_by_bot(number)) == (["pending", "success"], [])

    for branch, compiler, state in (("sound", "# A remark.\n", "success"), ("bug", BUG, "failure")):
        hub.push(branch, {"compiler.py": compiler})
        group = hub.enqueue(hub.open_pull(branch))
        run = actions.on_merge_group(group)
        assert measured(hub, run) == [{"models.py:rectified"}]
        assert bool(reused(hub, run)) == (branch == "sound")
        assert hub.states(group["head_sha"]) == [state]
    assert hub.statuses[-1][1]["description"] == "1 new failure"


def test_a_watched_command_goes_red_and_then_green(hub, cli, tmp_path):
    script = "import compiler, torch\ntorch.compile(lambda x: x.relu() + 1)(torch.randn(64))\n"
    set_up(hub, cli, tmp_path / "checkout", "commands: {script: python script.py}\n", shards=1)
    hub.push("main", {"script.py": script})
    actions = Actions(hub, tmp_path / "runner")
    assert measured(hub, actions.on_push()) == [{"script"}]

    hub.push("bug", {"compiler.py": BUG})
    number = hub.open_pull("bug")
    actions.on_pull_request(number)
    assert measured(hub, actions.on_comment(number, "@bot rerun accuracy script")) == [{"script"}]
    comment, state = report(hub, number)
    print(comment)
    assert (state, "1 new failure" in comment, "`script.py:2`" in comment) == (
        "failure",
        True,
        True,
    )

    hub.push("bug", {"compiler.py": "# Mended.\n"})
    actions.on_pull_request(number)
    assert report(hub, number)[1] == "success"


def test_whose_fault_and_which_commit(hub, cli, tmp_path):
    model = "models.py:rectified"
    good = set_up(hub, cli, tmp_path / "checkout", CONFIG.replace("models.py:summed, ", ""), 1)
    actions = Actions(hub, tmp_path / "runner")
    actions.on_push()
    commits = [hub.push("main", {"notes": str(n)}) for n in range(3)]
    hub.push("speed-up", {"compiler.py": BUG})
    hub.close(culprit := hub.open_pull("speed-up"), merge=True)
    commits += [hub.tip("main"), *(hub.push("main", {"notes": str(n)}) for n in range(2))]

    hub.push("innocent", {"notes": "More."})
    number = hub.open_pull("innocent")
    assert probed(hub, actions.on_pull_request(number)) == [commits[-1]]
    comment, state = report(hub, number)
    print(comment)
    assert (state, "1 known failure" in comment) == ("success", True)
    assert f"against merge base `{commits[-1][:7]}`" in comment
    assert commits[-1] not in hub.git("ls-tree", "-r", "accuracy-data")

    assert probed(hub, actions.on_push()) == [good, commits[2], commits[3]]
    (issue,) = (each for each in hub.issues.values() if "pull_request" not in each)
    print(issue["body"])
    assert f"The first bad commit is [{commits[3][:12]}]" in issue["body"]
    assert f"[pull request {culprit}]" in issue["body"]

    bad = hub.push("guilty", {"compiler.py": BUG}, start=good)
    hub.push("guilty", {"notes": "More."})
    number = hub.open_pull("guilty")
    assert probed(hub, actions.on_pull_request(number)) == []
    assert probed(hub, actions.on_comment(number, f"@bot bisect accuracy {model}")) == [good, bad]
    (reply,) = hub.said_by_bot(number, "reply")
    print(reply)
    assert f"The first bad commit is [{bad[:12]}]" in reply
    assert report(hub, number)[1] == "failure"


def test_from_init_to_a_bump_two_refusals_and_an_acceptance(hub, cli, tmp_path):
    main = set_up(hub, cli, tmp_path / "checkout", CONFIG, shards=2)
    actions = Actions(hub, tmp_path / "runner")
    both_shards = [{"models.py:rectified"}, {"models.py:summed"}]

    assert measured(hub, actions.on_push()) == both_shards
    assert main in hub.git("ls-tree", "-r", "accuracy-data")
    assert main in hub.git("ls-tree", "-r", "refs/accuracy/figures")

    hub.push("rounding", {"compiler.py": ROUNDING})
    number = hub.open_pull("rounding")
    run = actions.on_pull_request(number)
    assert (measured(hub, run), reused(hub, run)) == (both_shards, {"models.py:rectified"})
    comment, state = report(hub, number)
    print(comment)
    assert state == "failure"
    assert f"against merge base `{main[:7]}`" in comment
    assert "1 new failure" in comment
    assert "1 of 2 bit-identical" in comment
    assert "| 2/2 | 1e-07 → 0.001" in comment
    links = re.findall(r"\[(log|standalone script)\]\(\S+/artifacts/(\d+)\) `(.+?)`", comment)
    assert [label for label, _, _ in links] == ["log", "standalone script"]
    for _, artifact, path in links:
        assert path in zipfile.ZipFile(io.BytesIO(hub.artifacts[int(artifact)][2])).namelist()

    rerun = actions.on_comment(number, "@bot rerun accuracy models.py:summed")
    assert measured(hub, rerun) == [{"models.py:summed"}]
    comment, state = report(hub, number)
    assert state == "failure"
    assert "| 4/4 |" in comment

    actions.on_comment(number, "@bot bump tolerance models.py:summed")
    config = hub.read("rounding", CONFIG_PATH).decode()
    assert config.startswith(CONFIG)
    assert "tolerance: 0.001" in config
    assert report(hub, number)[1] == "pending"

    actions.on_pull_request(number)
    comment, state = report(hub, number)
    print(comment)
    assert state == "success"
    assert "It would fail without this" in comment

    head = hub.push("bug", {"compiler.py": BUG})
    number = hub.open_pull("bug")
    actions.on_pull_request(number)
    comment, state = report(hub, number)
    print(comment)
    assert state == "failure"
    assert "`models.py:rectified` | tight | pass → fail_accuracy" in comment.replace("\\_", "_")

    actions.on_comment(number, "@bot bump tolerance models.py:rectified")
    (reply,) = hub.said_by_bot(number, "reply")
    assert "No bump for" in reply
    assert hub.tip("bug") == head
    assert report(hub, number)[1] == "failure"

    head = hub.push("quiet", {"compiler.py": QUIET_BUG, CONFIG_PATH: config})
    number = hub.open_pull("quiet")
    actions.on_pull_request(number)
    comment, state = report(hub, number)
    print(comment)
    assert state == "failure"
    assert "wrong within tolerance |" in comment

    actions.on_comment(number, "@bot bump tolerance models.py:summed")
    (reply,) = hub.said_by_bot(number, "reply")
    assert "No bump for" in reply
    assert hub.tip("quiet") == head

    actions.on_comment(number, "@bot accept accuracy models.py:summed A faster sum, on purpose")
    assert "accept: finding" in hub.read("quiet", CONFIG_PATH).decode()
    actions.on_pull_request(number)
    comment, state = report(hub, number)
    print(comment)
    assert state == "success"
    assert "1 accepted" in comment
    assert "A faster sum, on purpose" in comment
