"""`@bot accept`, from the comment to the commit."""

import pytest

from accuracy_bot.records.config import CONFIG_PATH, parse_config
from accuracy_bot.records.settings import Limits
from tests.builders import broken, case, crashed, flawed, passing, rounding, sound
from tests.github.stage import CONFIG, suite

ACCEPT = "@bot accept accuracy dpn107 Known, and harmless."


@pytest.fixture
def pull(stage):
    """Main had a close look, so a finding is the pull request's own."""
    stage.advance_main(sound())
    return stage.open_pull()


def moved(attempt, **fields):
    return attempt.model_copy(update={"case": case(**fields)})


def test_accepting_commits_an_override_and_the_next_run_is_green(stage, hub, pull):
    assert stage.check(pull, suite(flawed("dpn107")))[0] == "failure"
    said = stage.say(pull, ACCEPT)
    assert hub.read("change", CONFIG_PATH).decode() == CONFIG + (
        "overrides:\n  - model: dpn107\n    profile: infer\n    device: cuda\n"
        '    accept: finding\n    reason: "Known, and harmless."\n'
    )
    assert "Committed" in said.reply
    assert stage.seen(pull)[0] == "pending"
    assert stage.check(pull, suite(flawed("dpn107")))[0] == "success"


def test_each_blocking_case_of_the_model_gets_one_override_and_no_other_does(stage, hub, pull):
    hub.push("change", {CONFIG_PATH: "profiles: {infer: {}, other: {}, sound: {}}\n"})
    elsewhere = [{"target": "A100"}, {"profile": "other"}]
    attempts = [flawed("dpn107"), *(moved(flawed("dpn107"), **each) for each in elsewhere)]
    stage.measure(pull, suite(*attempts, moved(passing(), profile="sound"), flawed("resnet18")))
    assert "Committed" in stage.say(pull, ACCEPT).reply
    overrides = parse_config(hub.read("change", CONFIG_PATH), "").overrides
    assert [(each.model, each.profile) for each in overrides] == [
        ("dpn107", "infer"),
        ("dpn107", "other"),
    ]


def test_a_reason_stays_text(stage, hub, pull):
    reason = 'Fixes #1 [skip ci] @octocat", skip: true} é <img src=x> | ``` *x'
    stage.measure(pull, suite(flawed("dpn107")))
    stage.say(pull, f"@bot accept accuracy dpn107 {reason}")
    (override,) = parse_config(hub.read("change", CONFIG_PATH), "").overrides
    assert (override.reason, override.skip) == (reason, False)
    message = hub.git("log", "-1", "--format=%B", "change")
    assert f"Reason: {reason}\n" in message.replace("\u200b", "")
    assert not any(active in message for active in ("#1", "[skip ci]", "@octocat"))
    assert "\n````diff\n" in hub.said_by_bot(pull)[0]


def test_a_fork_gets_a_patch(stage):
    stage.advance_main(sound())
    number = stage.open_pull("outsider:change")
    run = stage.measure(number, suite(flawed("dpn107")))
    reply = stage.say(number, ACCEPT).reply
    assert ("git apply" in reply, "+    accept: finding" in reply) == (True, True)
    assert stage.head(number) == run["head_sha"]


@pytest.mark.parametrize(
    ("attempts", "words"),
    [
        ([passing()], "no finding that blocks"),
        ([flawed("resnet18")], "no finding that blocks"),
        ([rounding()], "also fails PyTorch's rule, with fail_accuracy"),
        ([crashed()], "also fails PyTorch's rule, with fail_to_run"),
        ([flawed("dpn107"), moved(broken(), profile="other")], "@bot diagnose accuracy dpn107"),
    ],
)
def test_only_a_blocking_finding_is_accepted(stage, pull, attempts, words):
    run = stage.measure(pull, suite(*attempts))
    assert words in stage.say(pull, ACCEPT).reply
    assert stage.head(pull) == run["head_sha"]


def test_a_finding_that_main_has_needs_no_accepting(stage):
    stage.advance_main(flawed("dpn107"))
    number = stage.open_pull()
    stage.measure(number, suite(flawed("dpn107")))
    assert "no finding that blocks" in stage.say(number, ACCEPT).reply


def test_an_accepted_finding_that_has_grown_needs_a_new_reason(stage):
    limits = Limits(accept="finding")
    config = CONFIG + "overrides: [{model: dpn107, accept: finding, reason: Small}]\n"
    stage.advance_main(flawed(limits=limits, accept_reason="Small"), files={CONFIG_PATH: config})
    number = stage.open_pull()
    grown = suite(flawed(ratio=50_000, limits=limits))
    assert stage.check(number, grown)[0] == "failure"
    assert "Give a new reason" in stage.say(number, "@bot accept accuracy dpn107 Small").reply
    stage.say(number, ACCEPT)
    assert stage.check(number, grown)[0] == "success"


def test_it_needs_write_permission_and_a_complete_run(stage, pull):
    run = stage.measure(pull, suite(flawed("dpn107")), conclusion="cancelled")
    assert "write permission" in stage.say(pull, ACCEPT, login="outsider").reply
    assert "results may be missing" in stage.say(pull, ACCEPT).reply
    assert stage.head(pull) == run["head_sha"]


def test_a_pull_request_cannot_choose_its_own_rule(stage):
    lenient = {CONFIG_PATH: CONFIG + "rule: pytorch\n"}
    stage.advance_main(sound())
    number = stage.open_pull(files=lenient)
    assert stage.check(number, suite(flawed("dpn107")))[0] == "failure"
    stage.advance_main(sound(), files=lenient)
    number = stage.open_pull("strict", {CONFIG_PATH: CONFIG})
    assert stage.check(number, suite(flawed("dpn107")))[0] == "success"


def test_help_lists_it(stage, pull):
    assert "@bot accept accuracy MODEL REASON" in stage.say(pull, "@bot help").reply
