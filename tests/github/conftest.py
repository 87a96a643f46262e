import time
from types import SimpleNamespace

import jinja2
import pytest

from tests.github.fake.server import serve
from tests.github.stage import start

_COMPILE, _COMPILED = jinja2.Environment.compile, {}


def compile_once(environment, *arguments):
    """Compiling the report's template again for each job would be a fifth of these tests' time."""
    if arguments not in _COMPILED:
        _COMPILED[arguments] = _COMPILE(environment, *arguments)
    return _COMPILED[arguments]


@pytest.fixture
def pauses(monkeypatch):
    """The waits between retries, which are noted and not made."""
    noted = []
    clock = SimpleNamespace(sleep=noted.append, time=time.time)
    monkeypatch.setattr("accuracy_bot.github.client.api.time", clock)
    monkeypatch.setattr("accuracy_bot.records.retry.time", clock)
    return noted


@pytest.fixture
def hub(tmp_path, pauses, monkeypatch):
    monkeypatch.setattr(jinja2.Environment, "compile", compile_once)
    with serve(tmp_path / "hub") as served:
        yield served


@pytest.fixture
def stage(hub, tmp_path):
    return start(hub, tmp_path / "jobs")


@pytest.fixture
def pull(stage):
    """A pull request whose merge base has a clean baseline."""
    stage.advance_main()
    return stage.open_pull()
