"""Progress on standard error: a live display on a terminal, plain lines elsewhere."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence

from rich import progress as bars
from rich.console import Console

from accuracy_bot.judge.status import assess, vote
from accuracy_bot.records.results import Attempt
from accuracy_bot.report import wording
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.notices import notes, warnings_of
from accuracy_bot.runner.plan import Task


class Lines:
    def __init__(self) -> None:
        self.total = self.done = 0

    def say(self, message: str, style: str = "") -> None:
        print(one_line(message, 1000), file=sys.stderr, flush=True)

    def expect(self, cases: int) -> None:
        if self.done == self.total:
            self.total = self.done = 0
        self.total += cases

    def started(self, task: Task) -> None:
        pass

    def ended(self, task: Task, attempts: Sequence[Attempt]) -> None:
        self.done += 1
        outcome = vote([assess(attempt) for attempt in attempts])
        shown = outcome.shown
        parts = [f"[{self.done}/{self.total}] {task.case.label}: {outcome.status}"]
        if outcome.passed and outcome.finding:
            parts.append("with a finding")
        elif outcome.passed and shown.unchecked:
            parts.append("but not checked")
        # The report may give a finding's size by another tensor.
        if shown.worst and not outcome.finding:
            parts.append(f"RMSE ratio {wording.ratio(shown.worst.ratio)}")
            parts.append(f"{wording.percent(shown.load)} of allowed error")
        if shown.attempt.reused:
            parts.append("bit-identical, so main's figures are reused")
        parts.append(f"{sum(attempt.seconds or 0 for attempt in attempts):.0f} s")
        is_clean = outcome.passed and not (outcome.finding or shown.unchecked)
        self.say(", ".join(parts), "green" if is_clean else "red")
        if outcome.finding:
            self.say(f"Finding: {outcome.finding.message}")
        for gap in shown.unchecked[:1]:
            self.say(f"Not checked: {gap.reason}. {gap.next_step}")
        for note in notes(shown):
            self.say(note)
        for warning in (*warnings_of(shown.attempt), *filter(None, [shown.excuse])):
            self.say(f"Warning: {warning}", "yellow")
        if shown.attempt.error:
            self.say(f"{shown.attempt.error.splitlines()[0]} (log: {shown.attempt.log})")


class Live(Lines):
    def __init__(self, display: bars.Progress) -> None:
        super().__init__()
        self._display = display
        self._overall = display.add_task("Loading torch", total=None)
        self._running: dict[str, bars.TaskID] = {}

    def say(self, message: str, style: str = "") -> None:
        self._display.console.print(one_line(message, 1000), style=style)

    def expect(self, cases: int) -> None:
        super().expect(cases)
        self._show_count()

    def started(self, task: Task) -> None:
        if task.slug not in self._running:
            label = f"  {one_line(task.case.label, 70)}"
            self._running[task.slug] = self._display.add_task(label, total=None)

    def ended(self, task: Task, attempts: Sequence[Attempt]) -> None:
        super().ended(task, attempts)
        self._display.remove_task(self._running.pop(task.slug))
        self._show_count()

    def _show_count(self) -> None:
        description = f"{self.done} of {self.total} measured"
        self._display.update(
            self._overall, total=self.total, completed=self.done, description=description
        )


@contextlib.contextmanager
def show_progress() -> Iterator[Lines]:
    if not sys.stderr.isatty() or os.environ.get("CI"):
        yield Lines()
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
    ) as display:
        yield Live(display)
