"""The comment path against a GitHub emulator that we did not write."""

import contextlib
import json
import socket
import subprocess

import pytest

from accuracy_bot.github.client.api import Api
from accuracy_bot.github.client.comments import Comments
from tests import needs

# Its command line needs a newer Node.js than its library does.
SERVER = """
import { createEmulator } from "emulate";
await createEmulator(JSON.parse(process.argv[1]));
console.log("ready");
"""
SEED = {
    "tokens": {name: {"login": name, "scopes": ["repo"]} for name in ("robot", "person")},
    "github": {
        "users": [{"login": "robot"}, {"login": "person"}],
        "repos": [{"owner": "robot", "name": "compiler", "auto_init": True}],
    },
}


@pytest.fixture
def apis():
    folder = needs.emulator()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = {"service": "github", "port": port, "baseUrl": url, "seed": SEED}
    command = ["node", "--input-type=module", "--eval", SERVER, json.dumps(options)]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(server.terminate)
        assert server.stdout.readline() == "ready\n"
        yield [
            stack.enter_context(contextlib.closing(Api(url, "robot/compiler", token)))
            for token in SEED["tokens"]
        ]


def test_one_comment_is_edited_in_place_past_a_page_and_a_forgery(apis):
    robot, person = apis
    number = robot.write("POST", "issues", title="A thread")["number"]
    path, marker = f"issues/{number}/comments", "<!-- accuracy-bot:report -->\n"
    for _ in range(110):
        person.write("POST", path, body=marker + "forged")
    comments = Comments(robot, "robot")
    for text in ("red", "green", "green"):
        comments.put(number, "report", text)
    bodies = [comment["body"].removeprefix(marker) for comment in robot.pages(path)]
    assert bodies == ["forged"] * 110 + ["green"]


def test_one_tracking_issue_opens_changes_and_closes(apis):
    comments = Comments(apis[0], "robot")
    comments.track("One case", "a")
    comments.track("Two cases", "a b")
    comments.stop_tracking("Fixed.")
    (issue,) = apis[0].pages("issues", state="all")
    assert (issue["title"], issue["state"], issue["comments"]) == ("Two cases", "closed", 1)
