"""The options of `pytest --accuracy`. Without one of them, nothing else is imported."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("accuracy-bot")
    group.addoption(
        "--accuracy", action="store_true", help="Fail a test that runs a miscompiled graph."
    )
    group.addoption(
        "--accuracy-out", type=Path, metavar="FILE", help="Also write the results to this file."
    )
    group.addoption(
        "--accuracy-baseline",
        type=Path,
        metavar="FILE",
        help="Main's results, whose findings fail no test.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.option.accuracy or config.option.accuracy_out or config.option.accuracy_baseline:
        from accuracy_bot.watch.tests import WatchedTests

        config.pluginmanager.register(WatchedTests(config))
