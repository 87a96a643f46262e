"""Main's baselines on the data branch, the tracking issue and the expected CSV."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

from accuracy_bot.github.client.job import DATA_BRANCH, FIGURES_REF, Job
from accuracy_bot.github.tracking.regressions import find_regressions
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.settings import Limits
from accuracy_bot.store.storage import Ref, Remote
from accuracy_bot.wire.events import BlindSpot
from tests.builders import attempt, broken, case, crashed, passing, results, tensor
from tests.github.fake.hub import NAME, Fault
from tests.github.stage import CONFIG, plain, suite, workflow


def open_job(stage):
    run = stage.hub.start_run("accuracy-baseline.yml", "push")
    return Job.open(stage.environment(run, "record", {}))


def stored(stage):
    with open_job(stage) as job:
        entries = job.store.entries()
        summaries = {each.commit: each for each in job.store.load(entries)}
        return summaries, job.store.load_figures(summaries)


def test_concurrent_updates_lose_nothing(stage, hub):
    parts = [results(passing(f"m{n}"), commit=f"{n % 2}" * 40) for n in range(5)]
    jobs = [open_job(stage) for _ in parts]

    def add(opened, part):
        with opened as job:
            job.store.add(part, datetime.now(timezone.utc))

    with ThreadPoolExecutor(len(parts)) as pool:
        list(pool.map(add, jobs, parts))
    summaries, figures = stored(stage)
    ids = {part.attempts[0].id for part in parts}
    assert {each.id for part in summaries.values() for each in part.attempts} == set(figures) == ids


def test_repeated_partial_and_failed_pushes_lose_nothing(stage, hub):
    first, second = passing("dpn107"), passing("resnet18")
    hub.faults += [Fault("POST", "git-receive-pack"), Fault("POST", "git-receive-pack", after=True)]
    commit = stage.record(suite(first, missing=[second.case]))
    assert "1 not measured" in stage.summary
    stage.record(suite(first, second))
    tips = hub.tip(DATA_BRANCH), hub.tip(FIGURES_REF)
    stage.record(suite(first, second))
    assert hub.tip(DATA_BRANCH) == tips[0]
    summaries, figures = stored(stage)
    assert {each.id for each in summaries[commit].attempts} == set(figures) == {first.id, second.id}


def test_old_figures_are_pruned_without_being_downloaded(stage, hub):
    noise = random.Random(0)

    def large():
        return attempt(*(tensor(noise.random() / 1e3, name=f"t{n}") for n in range(6000)))

    commits = [stage.advance_main(large(), keep_figures=2) for _ in range(2)]
    hub.push("main")
    hub.git_bytes = 0
    with open_job(stage) as job:
        job.store.add(suite(commit=hub.tip("main")), datetime.now(timezone.utc), 2)
    assert hub.git_bytes < 20_000
    listing = hub.git("ls-tree", "-r", FIGURES_REF)
    assert [commit in listing for commit in (*commits, hub.tip("main"))] == [False, True, True]
    assert hub.git("rev-list", "--count", FIGURES_REF) == "1"
    assert len(stored(stage)[0]) == 3


@pytest.mark.parametrize("transport", ["http", "file"])
def test_a_twentieth_baseline_moves_about_as_many_bytes_as_the_first(hub, tmp_path, transport):
    """git packs differently for the two. Either way, what it fetches lands in the scratch clone."""
    url = f"{hub.url}/{NAME}.git" if transport == "http" else f"file://{hub.git_dir}"
    hub.max_push_bytes = 300_000
    hub.git("config", "receive.maxInputSize", str(hub.max_push_bytes))
    hub.git("config", "receive.unpackLimit", "1")

    def packed(folder):
        return sum(path.stat().st_size for path in folder.glob("objects/pack/*.pack"))

    def record(scratch, numbers):
        files = {f"v1/figures/{n}/a.json.gz": random.Random(n).randbytes(100_000) for n in numbers}
        remote, before = Remote(url, hub.token({"contents": "write"}), scratch), packed(hub.git_dir)
        Ref(remote, FIGURES_REF, keep_history=False).write(files, "Keep", None)
        return packed(hub.git_dir) - before + packed(scratch)

    first = record(tmp_path / "first", [0])
    for n in range(1, 19, 2):
        record(tmp_path / str(n), [n, n + 1])
    twentieth = record(tmp_path / "twentieth", [19])
    print(f"{first:,} and {twentieth:,} bytes")
    assert len(hub.git("ls-tree", "-r", FIGURES_REF).splitlines()) == 20
    assert twentieth < 1.1 * first


def test_a_release_branch_has_baselines_of_its_own(stage, hub):
    def verdict(branch, base):
        hub.push(branch, start=base)
        return stage.check(hub.open_pull(branch, base), suite(broken()))

    stage.advance_main(keep_figures=1)
    hub.push("release/2.1")
    assert verdict("early", "release/2.1")[0] == "failure"
    options = {"branch": "release/2.1", "keep_figures": 1}
    released = stage.record(suite(broken()), branches="main release/*", **options)
    assert "1 new failure" in stage.summary
    latest = stage.advance_main(keep_figures=1)
    state, comment = verdict("backport", "release/2.1")
    assert (state, f"against merge base `{released[:7]}`" in comment) == ("success", True)

    assert verdict("stacked", "backport")[0] == "success"
    assert [each for each in hub.issues.values() if "pull_request" not in each] == []
    assert released not in stored(stage)[0]
    figures = hub.git("ls-tree", "-r", FIGURES_REF).splitlines()
    assert [(released in line, latest in line) for line in figures] == [
        (True, False),
        (False, True),
    ]
    stage.plan(max(hub.pulls), "opened")
    assert stage.given(stage.outputs["plan"]).commit == released
    with pytest.raises(InputError, match="the `branches` input"):
        stage.record(suite(), branches="main lts/*", **options)


@pytest.mark.parametrize(
    "variables", [{"GITHUB_EVENT_NAME": "issue_comment"}, {"GITHUB_REF": "refs/heads/change"}]
)
def test_only_the_default_branch_writes_baselines(stage, hub, variables):
    with pytest.raises(InputError, match="Baselines come only from"):
        stage.record(suite(), variables=variables)
    assert hub.tip(DATA_BRANCH) is None


def test_an_empty_run_and_a_read_only_token_are_errors(stage):
    with pytest.raises(InputError, match="nothing to record"):
        stage.record()
    with pytest.raises(InputError, match="contents: write"):
        stage.record(suite(), permissions={"actions": "read", "contents": "read"})


def test_one_issue_tracks_a_regression_until_it_is_fixed(stage, hub):
    stage.advance_main(broken("resnet18"))
    assert hub.issues == {}
    late_good, late_bad = hub.push("main"), hub.push("main")
    hub.faults.append(Fault("POST", "/issues", after=True))
    stage.advance_main(broken(), broken("resnet18"))
    for commit, part in ((late_bad, broken()), (late_good, passing())):
        stage.record(suite(part, broken("resnet18")), commit=commit)
    (issue,) = hub.issues.values()
    assert issue["state"] == "open"
    assert f"Last good `{late_good[:12]}`, first bad `{late_bad[:12]}`" in issue["body"]
    assert "resnet18" not in issue["body"]

    hub.push("main")
    stage.record(suite(missing=[case()]))
    assert issue["state"] == "open"
    fixed = stage.advance_main()
    assert issue["state"] == "closed"
    assert fixed in hub.said_by_bot(issue["number"])[0]


def test_a_regression_outlives_the_history_and_a_closed_issue_stays_closed(stage, hub, monkeypatch):
    monkeypatch.setattr("accuracy_bot.github.steps.baseline.HISTORY", 2)
    stage.advance_main()
    for _ in range(3):
        stage.advance_main(broken())
    (issue,) = hub.issues.values()
    assert issue["state"] == "open"
    issue["state"] = "closed"
    stage.advance_main(broken())
    assert len(hub.issues) == 1
    stage.advance_main(broken(), broken("resnet18"))
    assert [each["state"] for each in hub.issues.values()] == ["closed", "open"]


@pytest.mark.parametrize(
    "middle",
    [
        lambda: [crashed(status="pass_due_to_skip", limits=Limits(skip=True))],
        lambda: [broken(limits=Limits(accept="fail_accuracy"))],
        lambda: [passing("resnet18")],
    ],
    ids=["skipped", "accepted", "dropped"],
)
def test_an_excused_case_ends_its_regression_and_starts_no_new_one(middle):
    runs = [[passing()], [broken()], middle(), [broken()]]
    history = [results(*run, commit=str(n), scope="suite") for n, run in enumerate(runs)]
    assert [len(find_regressions(history[:n], [])) for n in (2, 3, 4)] == [1, 0, 0]


def test_a_fault_of_the_machine_neither_starts_nor_ends_a_regression():
    fault = crashed(status="infra_error", blind_spots=(BlindSpot("full_disk"),))
    runs = [passing(), fault, broken(), fault]
    history = [results(each, commit=str(number)) for number, each in enumerate(runs)]
    assert find_regressions(history[:2], []) == []
    (found,) = find_regressions(history, [])
    assert (found.status, found.last_good, found.first_bad) == ("fail_accuracy", "0", "2")


def test_an_override_that_main_does_not_need_is_reported(stage, hub, monkeypatch):
    monkeypatch.setattr("accuracy_bot.judge.history.MIN_RUNS_UNNEEDED", 2)
    files = {CONFIG_PATH: CONFIG + "overrides: [{model: dpn107, tolerance: 0.08}]\n"}
    stage.advance_main(passing(limits=Limits(tolerance=0.08)), files=files)
    assert "not needed" not in stage.summary
    stage.advance_main(passing(limits=Limits(tolerance=0.08)))
    assert "| `dpn107` | infer | H100 | tolerance 0.08 | tolerance 0.001 | 2 |" in stage.summary


def test_one_pull_request_keeps_the_expected_csv_current(stage, hub):
    path, branch = "ci/expected.csv", "accuracy-bot/expected"
    expected = "name,accuracy,graph_breaks\n\n\n\ndpn107,pass,0\n\n\n\nresnet18,pass,0\n"
    granted = workflow("accuracy-baseline.yml")["jobs"]["record"]["permissions"]
    options = {"expected_csv": path, "permissions": granted | {"pull-requests": "write"}}
    stage.advance_main(files={path: expected}, **options)
    assert hub.pulls == {}

    hub.faults.append(Fault("POST", "/pulls", after=True))
    stage.advance_main(broken(), **options)
    proposed = hub.tip(branch)
    assert hub.read(branch, path).decode() == expected.replace("7,pass", "7,fail_accuracy")
    stage.advance_main(broken(), **options)
    assert hub.tip(branch) == proposed
    stage.advance_main(broken("resnet18"), **options)
    assert hub.read(branch, path).decode() == expected.replace("8,pass", "8,fail_accuracy")
    (number,) = hub.pulls
    assert "resnet18" in plain(hub.issues[number]["body"])
    stage.advance_main(**options)
    assert hub.issues[number]["state"] == "closed"


def test_the_plan_pins_the_baseline_and_keeps_caches_apart(stage, hub, pull):
    run = hub.start_run("accuracy.yml", "pull_request", pull)
    outputs = stage.step("plan", run, "plan", {"pull_request": hub.pull(pull)}, shards=2)
    plan = json.loads(outputs["plan"])
    assert json.loads(outputs["shards"]) == ["1/2", "2/2"]
    assert (outputs["commit"], plan["cache_scope"]) == (stage.head(pull), f"pr-{pull}")
    stage.record(suite())
    with open_job(stage) as job:
        store = job.store_at(plan["store"])
        assert [len(part.attempts) for part in store.load(store.entries())] == [2]

    run = hub.start_run("accuracy-baseline.yml", "workflow_dispatch")
    assert json.loads(stage.step("plan", run, "plan", {})["plan"])["cache_scope"] == "main"
    run["head_branch"] = "change"
    assert json.loads(stage.step("plan", run, "plan", {})["plan"])["cache_scope"] != "main"
