"""Watches a pytest session: its own process, xdist's workers, and whatever the tests start."""

import os
import runpy
import shlex
import shutil
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from accuracy_bot.judge.result import Comparison
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import check_replaceable, save_results
from accuracy_bot.report.escape import printable
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.terminal import render_terminal
from accuracy_bot.runner.watched import Inbox, how_it_failed
from accuracy_bot.watch.cases import Watch
from accuracy_bot.wire import watching

_RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


class WatchedTests:
    def __init__(self, config: pytest.Config) -> None:
        self._is_worker = hasattr(config, "workerinput")
        out, started = config.option.accuracy_out, config.invocation_params
        self._out: Path | None = out and started.dir / out
        try:
            command = shlex.join(["pytest", *map(str, started.args)])
            self._watch = Watch.here(command, config.option.accuracy_baseline)
            if self._out and not self._is_worker:
                check_replaceable(self._out)
                save_results(self._watch.results([], how_it_failed(None)), self._out)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        # Inside that of xdist's controller, or of a `watch` around this session.
        outer = os.environ.get(watching.FOLDER)
        self._folder = Path(tempfile.mkdtemp(prefix="accuracy-bot-", dir=outer))
        if outer is None:
            config.add_cleanup(lambda: shutil.rmtree(self._folder, ignore_errors=True))
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        for name, value in watching.variables(self._folder, config.rootpath, os.environ).items():
            patch.setenv(name, value)
        self._package = runpy.run_path(str(watching.SITE / "sitecustomize.py"))["PACKAGE"]
        self._inbox = Inbox(self._folder)
        self._comparison: Comparison | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        result = yield
        # Its fixtures' graphs count too.
        if news := self._caught_up(self._inbox):
            cases = self._watch.judge(self._watch.results(news)).cases
            wrong = [each for each in cases if each.finding and each.verdict != "pass"]
            if words := [f"{e.case.model}: {e.finding.message}" for e in wrong if e.finding]:
                pytest.fail(printable("\n".join(["It ran a miscompiled graph.", *words])), False)
        return result

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self) -> None:
        """What a test that failed by itself has left is no other test's."""
        self._caught_up(self._inbox)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        news = self._caught_up(Inbox(self._folder))
        if self._is_worker or session.config.option.collectonly:
            return
        code = 0 if exitstatus in _RAN_TO_THE_END else int(exitstatus)
        results = self._watch.results(news, how_it_failed(code))
        self._comparison = self._watch.judge(results)
        cases = self._comparison.cases
        is_wrong = any(each.has_failed and each.verdict != "pass" for each in cases)
        is_blind = not any(each.has_figures for each in results.attempts)
        if (is_wrong or is_blind) and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        try:
            if self._out:
                save_results(results, self._out)
        except InputError as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._comparison:
            terminalreporter.section("accuracy")
            width = shutil.get_terminal_size().columns
            terminalreporter.write(
                render_terminal(render_report(self._comparison), width, styled=False)
            )

    def _caught_up(self, inbox: Inbox) -> list[watching.GraphNews]:
        if module := sys.modules.get(f"{self._package}.worker.watch.watcher"):
            module.WATCHER.catch_up()
        return inbox.fresh()
