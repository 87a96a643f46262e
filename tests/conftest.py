import functools
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.command import ROOT, accuracy_bot
from tests.needs import NO_GPUS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


NEED_TORCH = [ROOT / "tests" / folder for folder in ("diagnose", "runner", "worker")]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if hasattr(item.module, "torch") or any(map(item.path.is_relative_to, NEED_TORCH)):
            item.add_marker("torch")
    # Files that compile go first, so that the quick ones can even out the two processes.
    compiling = {item.path for item in items if item.get_closest_marker("torch")}
    items.sort(key=lambda item: item.path not in compiling)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One kernel cache for each test process, apart from the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield
    shutil.rmtree(folder)


@pytest.fixture(scope="session", autouse=True)
def no_gpus():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in NO_GPUS.items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in `tmp_path`."""
    return functools.partial(accuracy_bot, cwd=tmp_path)
