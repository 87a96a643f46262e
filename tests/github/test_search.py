"""Which commit broke a case: on main, and among a pull request's."""

import json

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from tests.builders import attempt, broken, case, crashed, passing, results, rounding, tensor
from tests.github.stage import CONFIG, MODELS, plain, suite


def breaks(commits, **first_bad):
    """What a probe measures, given the place of each model's first bad commit."""

    def measure(commit):
        place = commits.index(commit) if commit in commits else -1
        return results(*((broken if place >= n else passing)(m) for m, n in first_bad.items()))

    return measure


def search(stage, measure):
    """The jobs that follow `record`. Gives the commits that they built, and the issue's text."""
    planned = stage.outputs
    built = stage.probe(stage.run, {}, planned, measure)
    stage.step("baseline", stage.run, "conclude", {}, plan=planned["plan"])
    return built, tracked(stage.hub)


def tracked(hub):
    (issue,) = (each for each in hub.issues.values() if "pull_request" not in each)
    return plain(issue["body"])


def test_the_issue_names_each_cases_commit_and_its_pull_request(stage, hub):
    good = stage.advance_main()
    commits = [hub.push("main"), hub.push("main", message="Fuse @all <b>more</b> (#77)\n\nWhy.")]
    commits += [hub.push("main") for _ in range(2)]
    for _ in range(2):
        hub.push("change")
    hub.close(number := hub.open_pull("change"), merge=True)
    commits += [hub.tip("main"), hub.push("main")]
    stage.record(suite(*map(broken, MODELS)), budget=10)
    assert "first bad commit" not in tracked(hub)

    built, body = search(stage, breaks(commits, dpn107=4, resnet18=1))
    assert (built[0], set(built[1:]) < set(commits)) == (good, True)
    first, second = body.split("Last good")[1:]
    assert all(each in first for each in (f"/commit/{commits[4]}", f"/pull/{number})", "dpn107"))
    assert all(each in second for each in (f"/commit/{commits[1]}", "/pull/77)", "resnet18"))
    assert "Fuse @\u200ball \\<b\\>" in hub.issues[2]["body"]

    stage.advance_main(*map(broken, MODELS), budget=10)
    assert ("plan" in stage.outputs, tracked(hub)) == (False, body)


def test_a_search_stays_in_its_budget_and_a_closed_issue_stays_closed(stage, hub):
    stage.advance_main()
    commits = [hub.push("main") for _ in range(8)]
    stage.record(suite(broken()), budget=3)
    hub.issues[1]["state"] = "closed"
    built, body = search(stage, breaks(commits, dpn107=5))
    assert (len(built), "one of [2 commits]" in body, "its budget" in body) == (3, True, True)
    assert f"--good {commits[3][:12]} --bad {commits[5][:12]}" in body
    stage.advance_main(broken(), budget=3)
    assert [each["state"] for each in hub.issues.values()] == ["closed"]


def test_a_commit_that_does_not_build_is_tried_again_only_by_a_new_attempt(stage, hub):
    good = stage.advance_main()
    commits = [hub.push("main") for _ in range(2)]
    stage.record(suite(broken()), budget=10)
    planned, measure = stage.outputs, breaks(commits, dpn107=1)
    built, body = search(stage, lambda commit: commit == good and measure(commit))
    assert (built, "could not be built" in body) == ([good, commits[0]], True)
    hub.restart(stage.run, all_jobs=False)
    stage.outputs = planned
    built, body = search(stage, measure)
    assert (built, f"/commit/{commits[1]}" in body) == ([commits[0]], True)


def test_a_broken_runner_blames_no_commit_and_a_search_that_never_began_is_made_later(stage, hub):
    good = stage.advance_main()
    hub.push("main")
    bad = stage.advance_main(broken(), budget=10)
    stage.step("baseline", stage.run, "conclude", {}, plan=stage.outputs["plan"])
    stage.advance_main(broken(), budget=10)
    built, body = search(stage, lambda _: results(broken()))
    assert built == [good, bad]
    assert ("fails too" in body, "first bad commit" in body) == (True, False)


def test_each_target_searches_for_its_own_cases(stage, hub):
    def on(target, error):
        return attempt(tensor(error), of=case(target=target))

    stage.advance_main(on("A", 0.001), on("B", 0.001))
    commits = [hub.push("main") for _ in range(2)]
    stage.record(suite(on("A", 0.9), on("B", 0.9)), budget=10)
    planned = stage.outputs
    for target, bad, builds in (("H100", [], 0), ("A", commits, 2), ("B", commits[1:], 2)):

        def measure(commit, target=target, bad=bad):
            return results(on(target, 0.9 if commit in bad else 0.001))

        assert len(stage.probe(stage.run, {}, planned, measure, target=target)) == builds
    stage.step("baseline", stage.run, "conclude", {}, plan=planned["plan"])
    assert all(f"/commit/{commit}" in tracked(hub) for commit in commits)


def test_a_range_past_the_limit_or_the_budget_of_0_is_not_searched(stage, hub, monkeypatch):
    stage.advance_main()
    hub.push("main")
    stage.advance_main(broken(), budget=0)
    assert "plan" not in stage.outputs
    monkeypatch.setattr("accuracy_bot.github.client.repository.MAX_COMMITS_BETWEEN", 1)
    stage.advance_main(broken(), budget=10)
    assert "plan" not in stage.outputs


def test_a_comment_bisects_a_branch_from_where_it_began(stage, hub, monkeypatch):
    monkeypatch.setattr("accuracy_bot.github.client.api.PAGE_SIZE", 2)
    start = stage.advance_main()
    commits = [hub.push("change", message=f"Step {n}") for n in range(3)]
    stage.advance_main()
    parents = ("-p", commits[-1], "-p", hub.tip("main"))
    commits.append(hub.git("commit-tree", "main^{tree}", *parents, "-m", "Merge"))
    hub.git("update-ref", "refs/heads/change", commits[-1])
    stage.check(number := hub.open_pull("change"), suite(broken()))

    said = stage.say(number, "@bot bisect accuracy dpn107", budget=10)
    assert (said.plan["models"], said.plan["commit"]) == (["dpn107"], commits[-1])
    said.upload(results(broken()))
    built = stage.trace(said.run, said.event, said.outputs["plan"], breaks(commits, dpn107=1))
    said.finish()
    assert built == [start, commits[1], commits[0]]
    assert f"/commit/{commits[1]})**: Step 1" in said.reply
    assert stage.seen(number)[0] == "failure"

    said = stage.say(number, "@bot bisect accuracy dpn107", budget=10)
    said.finish(conclusion="failure")
    assert "never began" in said.reply


def test_what_bisect_refuses(stage, hub):
    def refusal(words, login="maintainer"):
        said = stage.say(number, f"@bot bisect accuracy {words}", login, budget=10)
        assert said.plan is None
        return said.reply

    stage.advance_main()
    config = CONFIG.replace("dpn107", "dpn107, new")
    number = stage.open_pull("outsider:change", {CONFIG_PATH: config})
    stage.check(number, suite(broken(), broken("new")))
    head = stage.head(number)
    assert "Name one model" in refusal("")
    assert "write permission" in refusal(f"dpn107 {head}", "outsider")
    assert "earlier commits too" in refusal("dpn107")
    assert "Nothing to bisect" in refusal(f"resnet18 {head}")
    assert "no good commit" in refusal(f"new {head}")
    said = stage.say(number, f"@bot bisect accuracy dpn107 {head}", budget=10)
    assert said.plan["sought"]["bad"] == head

    plain_plan = json.dumps(said.plan | {"sought": None})
    with pytest.raises(InputError, match="needs the `plan` output of `trace`"):
        stage.step("pick", said.run, "probe", said.event, plan=plain_plan)


def test_a_new_torch_between_two_pushes_blames_no_commit(stage, hub):
    new = {"torch": "2.15.0"}
    stage.advance_main(budget=10)
    hub.push("main", message="Fix a typo (#9)")
    stage.record(suite(broken(environment=new)), budget=10)
    assert "The first bad commit is" not in tracked(hub)
    built, issue = search(stage, lambda _: results(broken(environment=new)))
    assert (len(built), "The first bad commit is" in issue) == (1, False)


def test_a_torch_that_is_built_from_each_commit_needs_no_search_for_one(stage, hub):
    for made in (passing, broken):
        commit = hub.push("main")
        built = {"torch": f"2.15.0a0+git{commit[:7]}", "torch_commit": commit}
        stage.record(suite(made(environment=built)), budget=10)
    assert ("plan" in stage.outputs, "The first bad commit is" in tracked(hub)) == (False, True)


@pytest.mark.parametrize("now", [broken, crashed])
def test_bisect_finds_what_worsened_a_known_failure(stage, hub, now):
    stage.advance_main(rounding())
    commits = [hub.push("change") for _ in range(4)]
    number = hub.open_pull("change")
    assert stage.check(number, suite(now()))[0] == "failure"
    said = stage.say(number, "@bot bisect accuracy dpn107", budget=10)
    said.upload(results(now()))
    plan = said.outputs["plan"]
    stage.trace(
        said.run, said.event, plan, lambda c: results(now() if c in commits[2:] else rounding())
    )
    said.finish()
    assert f"/commit/{commits[2]}" in said.reply


def test_a_search_leaves_out_commits_from_before_the_good_one_was_merged(stage, hub):
    stage.advance_main(broken())
    local = hub.push("local")
    fix = stage.advance_main(files={"fix": ""})
    merge = hub.git("commit-tree", "main^{tree}", "-p", local, "-p", fix, "-m", "Pull")
    hub.git("update-ref", "refs/heads/main", merge)
    bug = stage.advance_main(broken(), budget=10)
    built, issue = search(
        stage, lambda each: results(passing() if each in (fix, merge) else broken())
    )
    assert (built, f"/commit/{bug}" in issue) == ([fix, merge], True)
