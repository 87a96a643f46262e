"""The report on a pull request: never a duplicate comment, a lost result or a false green."""

import time

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.server_errors import Outage
from accuracy_bot.records.settings import Limits
from tests.builders import attempt, broken, case, crashed, passing, results, rounding, tensor
from tests.github.fake.hub import BOT, Fault, archive
from tests.github.stage import CONFIG, suite, zipped


@pytest.mark.parametrize("branch", ["change", "outsider:change"])
def test_one_comment_follows_the_head(stage, hub, branch):
    main = stage.advance_main()
    number = stage.open_pull(branch)
    state, comment = stage.check(number, suite(rounding()))
    assert state == "failure"
    assert f"against merge base `{main[:7]}` (6 h old)" in comment
    assert "0.001 → 0.005" in comment
    assert "0.001 → 0.005" in stage.summary
    assert stage.outputs == {"verdict": "fail"}
    assert hub.statuses[-1][1]["description"] == "1 new failure"

    hub.push(branch)
    state, comment = stage.check(number, suite())
    assert state == "success"
    assert "2 cases pass" in comment


def test_a_first_pull_request_has_no_baseline(stage):
    number = stage.open_pull()
    state, comment = stage.check(number, suite(rounding()))
    assert state == "error"
    assert "Run the baseline workflow" in comment
    assert "0.001 → 0.005" in comment


def test_a_loosened_limit_is_shown_even_with_no_baseline(stage):
    own = CONFIG + "overrides: [{model: dpn107, tolerance: 0.16}]\n"
    number = stage.open_pull(files={CONFIG_PATH: own})
    comment = stage.check(number, suite(rounding(limits=Limits(tolerance=0.16))))[1]
    assert "`dpn107` (infer): tolerance 0.001 → 0.16" in comment


def test_mains_failure_is_not_blamed_on_the_pull_request(stage):
    stage.advance_main(broken())
    number = stage.open_pull()
    stage.advance_main()
    state, comment = stage.check(number, suite(broken()))
    assert state == "success"
    assert "1 known failure" in comment


@pytest.mark.parametrize("unrecorded", [1, 101])
def test_the_nearest_recorded_ancestor_stands_in(stage, hub, unrecorded):
    stage.advance_main(broken())
    recorded = stage.advance_main()
    for _ in range(unrecorded):
        hub.push("main")
    number = stage.open_pull()
    stage.advance_main(broken())
    hub.requests.clear()
    state, comment = stage.check(number, *[suite(broken())] * 8)
    assert len(hub.requests) <= 25
    assert state == "failure"
    assert f"against nearest recorded ancestor `{recorded[:7]}`" in comment
    assert "may be the cause" in comment


def test_a_partial_baseline_is_filled_from_an_older_one(stage, hub):
    older = stage.advance_main()
    hub.push("main")
    stage.record(suite(missing=[case("dpn107")]))
    state, comment = stage.check(stage.open_pull(), suite(broken()))
    assert state == "failure"
    assert f"older results stand in for 1 case ({older[:7]})" in comment


def test_our_comment_is_found_among_300_and_a_forged_marker(stage, hub, pull):
    marker = "<!-- accuracy-bot:report -->\nAll is well."
    forged = hub.add_comment(pull, "outsider", marker)
    hub.add_comment(pull, BOT, f"Another tool quotes us: {marker}")
    for _ in range(300):
        hub.add_comment(pull, "contributor", "A remark.")
    run = stage.measure(pull, suite(broken()))
    stage.report(run)
    hub.push("change")
    assert stage.check(pull, suite())[0] == "success"
    assert forged["body"] == marker
    assert len(hub.comments) == 303


@pytest.mark.parametrize(
    ("conclusion", "parts", "words"),
    [
        ("cancelled", lambda _: [], "was cancelled. It uploaded no results"),
        ("cancelled", lambda _: [suite()], "was cancelled"),
        ("failure", lambda _: [suite()], "failed"),
        ("success", lambda _: [], "uploaded no results"),
        ("success", lambda head: [zipped(suite(), head, finished=False)], "1 job stopped early"),
        ("failure", lambda _: [suite(missing=[case("dpn107")])], "1 not measured"),
        ("success", lambda _: [zipped(suite(), "f" * 40)], "for another commit"),
        ("success", lambda _: [suite(), b"PK not a zip"], "not a readable archive"),
        ("success", lambda _: [archive({"../results.json": "{}"})], "holds no results.json"),
        ("success", lambda _: [archive({"results.json": '{"format": 1, "pl'})], "truncated"),
        ("success", lambda _: [archive({"results.json": '{"format": 1, "pr": 7}'})], "unknown key"),
        ("success", lambda _: [results(passing(), scope="suite")], "left out 1 configured model"),
    ],
)
def test_a_broken_or_forged_run_says_so(stage, conclusion, parts, words):
    number = stage.open_pull()
    state, comment = stage.check(number, *parts(stage.head(number)), conclusion=conclusion)
    assert state == "error"
    assert words in comment


def test_a_status_in_an_artifact_does_not_outrank_its_figures(stage, pull):
    claimed = broken().model_copy(update={"status": "pass"})
    assert stage.check(pull, suite(claimed))[0] == "failure"


def test_an_archive_that_expands_past_the_limit_is_refused(stage, monkeypatch):
    monkeypatch.setattr("accuracy_bot.github.client.artifacts.MAX_RESULTS_BYTES", 2**20)
    state, comment = stage.check(stage.open_pull(), archive({"results.json": " " * 2**21}))
    assert state == "error"
    assert "larger than the limit of 1 MiB" in comment


def test_only_this_pull_requests_own_workflow_counts(stage, hub, pull):
    imitation = hub.start_run("other.yml", "pull_request", pull)
    stage.upload(imitation, stage.head(pull), [suite()])
    hub.git("update-ref", hub.ref_of("outsider:change"), stage.head(pull))
    stage.measure(hub.open_pull("outsider:change"), suite())
    stage.report(imitation)
    state, comment = stage.seen(pull)
    assert state == "error"
    assert "has not been run" in comment


def test_running_a_failed_job_again_adds_to_its_first_attempt(stage, hub, pull):
    run = stage.measure(pull, zipped(suite(crashed()), stage.head(pull), finished=False))
    stage.upload(run, stage.head(pull), [suite()], attempt=2)
    stage.report(run)
    state, comment = stage.seen(pull)
    assert state == "failure"
    assert "Incomplete" not in comment
    del hub.artifacts[sorted(hub.artifacts)[-2]]
    stage.report(run)
    assert stage.seen(pull)[0] == "error"


def test_an_older_head_never_replaces_a_newer(stage, hub, pull):
    old = stage.measure(pull, suite())
    hub.push("change")
    before = stage.check(pull, suite(broken()))
    stage.report(old)
    assert stage.seen(pull) == before
    assert "no longer the head" in stage.summary


def test_a_head_that_moves_while_judging_gets_no_comment(stage, hub, pull):
    hub.hooks.append(("GET", "/compare/", lambda: hub.push("change")))
    stage.report(stage.measure(pull, suite()))
    assert hub.said_by_bot(pull) == hub.states(stage.head(pull)) == []


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("status", [502, 0])
def test_a_failed_write_is_neither_lost_nor_doubled(stage, hub, after, status):
    number = stage.open_pull()
    hub.faults += [
        Fault("POST", "/comments", status, after=after),
        Fault("PATCH", "/comments", status, 2, after),
        Fault("POST", "/statuses", status, after=after),
        Fault("GET", "/artifacts", status, 2),
        Fault("GET", "/storage/", status),
    ]
    assert stage.check(number, suite(broken()))[0] == "error"
    hub.push("change")
    state, comment = stage.check(number, suite())
    assert (state, "2 cases pass" in comment) == ("success", True)
    assert not any(fault.times for fault in hub.faults)


def test_rate_limits_are_waited_out_unless_that_takes_too_long(stage, hub, pauses):
    def spent(seconds):
        headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + seconds}
        return Fault("GET", "/pulls", 403, message="API rate limit exceeded", headers=headers)

    number = stage.open_pull()
    hub.faults += [
        spent(300),
        Fault("POST", "/comments", 403, headers={"retry-after": 7}),
        Fault("POST", "/statuses", 429),
    ]
    assert stage.check(number, suite())[0] == "success"
    assert pauses == [pytest.approx(270, abs=32), 7, 60]
    hub.faults.append(spent(3000))
    with pytest.raises(Outage, match="rate limit is used up"):
        stage.check(number, suite())
    assert len(pauses) == 3


def test_a_read_only_token_still_gets_a_summary_and_the_fix(stage, hub, pull):
    read_only = dict.fromkeys(["actions", "contents", "pull-requests", "statuses"], "read")
    with pytest.raises(InputError, match="Add `statuses: write`"):
        stage.report(stage.measure(pull, suite(broken())), permissions=read_only)
    assert "1 new failure" in stage.summary
    assert hub.comments == hub.statuses == []

    with pytest.raises(InputError, match="Add `pull-requests: write`"):
        stage.report(stage.measure(pull), permissions=read_only | {"statuses": "write"})
    assert hub.states(stage.head(pull)) == ["failure"]


def test_a_token_of_another_author_is_reported(stage, hub):
    run = stage.measure(number := stage.open_pull(), suite())
    with pytest.raises(InputError, match=r"Set the Action's `author` input to app\[bot\]"):
        stage.report(run, login="app[bot]")
    stage.report(run, login="app[bot]", author="app[bot]")
    assert [issue for issue, _ in hub.comments] == [number]


def test_tolerances_come_from_the_head_and_policy_from_main(stage):
    template = "{% extends 'default/report.md.j2' %}{% block footer %}\n\nFrom WHERE{% endblock %}"
    path = ".github/accuracy/report.md.j2"
    files = {CONFIG_PATH: CONFIG + "drift: fail\n", path: template.replace("WHERE", "main")}
    stage.advance_main(attempt(tensor(1e-7, 1e-7), of=case("resnet18")), files=files)
    own = 'drift: warn\nmention: "@other"\noverrides: [{model: dpn107, tolerance: 0.005}]\n'
    number = stage.open_pull(files={CONFIG_PATH: CONFIG + own, path: template})
    drifted = attempt(tensor(9e-5, 1e-7), of=case("resnet18"))
    state, comment = stage.check(number, suite(rounding(), drifted))
    assert state == "failure"
    assert "1 less accurate than main" in comment
    assert "tolerance 0.001 → 0.005. **It would fail without this.**" in comment
    assert "From main" in comment
    assert "@other" not in comment


def test_a_broken_template_or_config_hides_nothing(stage, hub):
    stage.advance_main(files={".github/accuracy/report.md.j2": "{{ report.no_such_thing }}"})
    number = stage.open_pull(files={CONFIG_PATH: "modles: []\n"})
    state, comment = stage.check(number, suite())
    assert state == "error"
    assert "were not used" in comment
    assert "Did you mean 'models'" in comment


def test_1000_failures_fit_in_a_comment(stage):
    names = [f"model_{index}_{'é' * 40}" for index in range(1000)]
    stage.advance_main(*map(passing, names))
    state, comment = stage.check(stage.open_pull(), suite(*map(rounding, names)))
    assert state == "failure"
    assert "1,000 new failures" in comment
    assert "Left out to fit" in comment
    assert all(f"model_{index}_" in stage.summary for index in range(1000))
