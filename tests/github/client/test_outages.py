"""When GitHub fails, nothing of the user's is blamed, and the commit does not stay green."""

import contextlib
import os
import time

import pytest

from accuracy_bot.github.client.api import Api, ApiError
from accuracy_bot.github.client.job import DATA_BRANCH
from accuracy_bot.records.errors import InputError
from tests.builders import broken
from tests.github.fake.hub import NAME, Fault
from tests.github.stage import suite


@contextlib.contextmanager
def outage(status):
    with pytest.raises(ApiError, match="Run this job again") as caught:
        yield
    assert not isinstance(caught.value, InputError)
    assert caught.value.status == status


@pytest.mark.parametrize(
    ("part", "status"),
    [
        pytest.param("/artifacts", 503, id="list of artifacts"),
        pytest.param("/storage/", 0, id="artifact"),
        pytest.param("/contents/.github/accuracy.yml", 502, id="config"),
        pytest.param("/contents/.github/accuracy/reply", 502, id="template"),
        pytest.param("/compiler/commits", 0, id="history"),
        pytest.param(".git/info/refs", 500, id="git fails"),
        pytest.param(".git/info/refs", 429, id="git is rate limited"),
        pytest.param(".git/info/refs", 0, id="git hangs up"),
    ],
)
def test_an_outage_takes_back_an_earlier_green_and_blames_nothing(stage, hub, part, status):
    stage.advance_main(files={".github/accuracy/reply.md.j2": "{{ message }}"})
    number = stage.open_pull()
    state, comment = stage.check(number, suite())
    assert state == "success"
    hub.faults.append(Fault("GET", part, status, times=99))
    with outage(status):
        stage.check(number, suite(broken()))
    assert stage.seen(number) == ("error", comment)


def test_a_git_server_that_fails_a_push_is_not_a_missing_permission(stage, hub):
    hub.faults.append(Fault("POST", "git-receive-pack", 503, times=99))
    with outage(503):
        stage.record(suite())
    assert hub.tip(DATA_BRANCH) is None


def test_an_outage_is_not_answered_as_a_mistake_in_the_comment(stage, hub, pull):
    stage.check(pull, suite(broken()))
    hub.faults.append(Fault("GET", ".git/info/refs", 500, times=99))
    with outage(500):
        stage.say(pull, "@bot bump tolerance dpn107")
    assert "did not finish" in hub.said_by_bot(pull, "reply")[0]


def test_the_command_exits_with_2_and_says_to_run_the_job_again(stage, hub, pull, cli):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000}
    hub.faults.append(Fault("GET", "/pulls", 403, headers=spent))
    event = {"workflow_run": stage.measure(pull, suite())}
    job = stage.environment(hub.start_run("accuracy-report.yml", "workflow_run"), "report", event)
    done = cli("github", "report", env=job | {"PATH": os.environ["PATH"]})
    assert (done.returncode, "Run this job again" in done.stderr) == (2, True)
    assert hub.states(stage.head(pull)) == ["error"]


def test_a_refusal_is_an_input_error_and_is_not_repeated(hub, pauses):
    with (
        contextlib.closing(Api(hub.api_url, NAME, hub.token({}))) as api,
        pytest.raises(InputError, match="Add `pull-requests: read`") as caught,
    ):
        list(api.pages("pulls"))
    assert isinstance(caught.value, ApiError)
    assert (caught.value.status, caught.value.is_transient, pauses) == (403, False, [])


def test_a_list_goes_on_from_the_page_that_failed(hub):
    number = hub.open_issue("owner", "A thread", "")
    ids = [hub.add_comment(number, "owner", "A remark.")["id"] for _ in range(250)]
    with contextlib.closing(Api(hub.api_url, NAME, hub.token({"issues": "read"}))) as api:
        comments = api.pages(f"issues/{number}/comments")
        first = next(comments)
        assert len(hub.requests) == 1
        hub.faults.append(Fault("GET", "/comments", times=2))
        assert [each["id"] for each in (first, *comments)] == ids
    assert len(hub.requests) == 3 + 2
