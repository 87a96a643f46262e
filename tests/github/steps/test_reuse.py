"""Which runs are given main's figures to reuse, and what the report makes of reused ones."""

import pytest

from accuracy_bot.github.client.job import FIGURES_REF
from accuracy_bot.runner.reuse import with_figures_of
from accuracy_bot.store.storage import Remote
from tests.builders import broken, case, flawed, looked_at, passing, results, sound, steady
from tests.github.fake.hub import Fault
from tests.github.stage import suite

HASHES = {"call_hashes": ("eager", "compiled", "rest"), "outputs_hash": "o"}


def on_main(model="dpn107", target="H100"):
    tensors = [steady(1, name=f"t{index}") for index in range(3)]
    return looked_at(*tensors, of=case(model, target=target), seconds=7, **HASHES)


def reusable(given):
    return {(a.case.model, a.case.target) for a in given.attempts if a.complete and a.call_hashes}


def plan_of_a_pull_request(stage):
    stage.plan(stage.open_pull(), "opened")
    return stage.outputs["plan"]


def test_only_a_pull_requests_or_a_merge_queues_own_run_can_reuse(stage, hub):
    stage.advance_main(main := on_main())
    hub.push("main")
    run, _ = stage.plan(number := stage.open_pull(), "opened")
    plans = {"pull request": stage.outputs["plan"]}
    stage.end(run, suite(broken()))
    event = {"pull_request": hub.pull(number)}
    assert stage.trace(run, event, plans["pull request"], lambda _: None)
    plans["probe"] = stage.outputs["plan"]
    for verb in ("rerun", "diagnose", "bisect"):
        plans[verb] = stage.say(number, f"@bot {verb} accuracy dpn107", budget=9).outputs["plan"]
    queued = hub.start_run("accuracy.yml", "merge_group")
    plans["queue"] = stage.step("plan", queued, "plan", {"merge_group": hub.enqueue(number)})[
        "plan"
    ]
    for branch in ("main", "change"):
        pushed = hub.start_run("accuracy-baseline.yml", "push", branch=branch)
        plans[branch] = stage.step("plan", pushed, "plan", {})["plan"]

    given = {name: stage.given(plan) for name, plan in plans.items()}
    assert [name for name, each in given.items() if reusable(each)] == ["pull request", "queue"]
    assert given["pull request"].by_case()[case()] == [main]
    whole = [name for name, each in given.items() if each.by_case()[case()][0].complete]
    assert whole == ["pull request", "diagnose", "queue"]
    assert list(given["diagnose"].by_case()) == [case()]


def test_only_the_runners_own_targets_figures_are_read(stage, hub):
    stage.record(results(on_main(target="MI300"), on_main("resnet18"), scope="suite"))
    hub.push("main")
    stage.record(suite(on_main(), missing=[case("resnet18")]))
    plan = plan_of_a_pull_request(stage)
    assert reusable(stage.given(plan, target="MI300")) == {("dpn107", "MI300")}
    for inputs in ({"target": "H100"}, {}):
        assert reusable(stage.given(plan, **inputs)) == {("dpn107", "H100"), ("resnet18", "H100")}


def test_figures_past_the_limit_are_left_out(stage, monkeypatch):
    monkeypatch.setattr("accuracy_bot.store.store.TENSORS_PER_FILE", 1)
    stage.advance_main(on_main(), on_main("resnet18"))
    one_file = len(on_main().model_dump_json(exclude_none=True)) * 3 // 2
    monkeypatch.setattr("accuracy_bot.github.steps.offer.MAX_OFFERED_BYTES", one_file)
    given = stage.given(plan_of_a_pull_request(stage))
    assert (len(reusable(given)), len(given.attempts)) == (1, 2)


@pytest.mark.parametrize("fault", ["gone", "damaged", "outage"])
def test_without_the_figures_a_shard_has_the_same_durations(stage, hub, monkeypatch, fault):
    stage.advance_main(on_main(), on_main("resnet18"))
    plan = plan_of_a_pull_request(stage)
    if fault == "gone":
        hub.git("update-ref", "-d", FIGURES_REF)
    elif fault == "damaged":
        name = hub.git("ls-tree", "-r", "--name-only", FIGURES_REF)
        hub.git("update-ref", FIGURES_REF, hub.push("damaged", {name: "not gzip"}))
    else:
        tip = Remote.tip

        def fail_from_here_on(remote, ref):
            if ref == FIGURES_REF:
                hub.faults.append(Fault("GET", ".git/info/refs", 500, times=99))
            return tip(remote, ref)

        monkeypatch.setattr(Remote, "tip", fail_from_here_on)
    given = stage.given(plan)
    assert (reusable(given), [each.seconds for each in given.attempts]) == (set(), [7, 7])
    assert ("figures are not reused" in stage.summary) == (fault != "gone")


@pytest.mark.parametrize(
    ("made", "words"),
    [(sound, "2 cases pass"), (flawed, "1 known failure"), (broken, "1 known failure")],
)
def test_a_reused_attempt_is_reported_as_a_measured_one_is(stage, hub, made, words):
    stage.advance_main(main := made(**HASHES))
    reused = with_figures_of(main, passing(outputs_hash="o"))
    state, comment = stage.check(number := stage.open_pull(), suite(reused))
    assert (state, words in comment, "1 of 1 bit-identical" in comment) == ("success", True, True)
    # Its figures are its own, so a base that never had the failure does not excuse it.
    old = stage.record(suite(sound()), commit=hub.git("rev-parse", "main~"))
    hub.git("update-ref", "refs/heads/old", old)
    hub.pulls[number] = (hub.pulls[number][0], "old")
    stage.happen(number, "edited", changes={"base": {"sha": {"from": hub.tip("main")}}})
    assert stage.seen(number)[0] == ("success" if made is sound else "failure")
