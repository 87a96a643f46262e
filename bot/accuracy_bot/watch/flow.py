"""Runs a command with its own terminal and signals, and keeps the results current meanwhile."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import STDOUT
from accuracy_bot.records.results import Results
from accuracy_bot.records.results_file import check_replaceable, save_results
from accuracy_bot.runner.children import child, terminate
from accuracy_bot.runner.watched import Inbox, how_it_failed
from accuracy_bot.watch.cases import Watch
from accuracy_bot.wire import watching

SECONDS_BETWEEN_SAVES = 1
_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def watch_command(watch: Watch, words: Sequence[str], out: Path) -> Results:
    check_replaceable(out)
    news: list[watching.GraphNews] = []

    def save_so_far() -> None:
        if out != STDOUT:
            save_results(watch.results(news, how_it_failed(None)), out)

    save_so_far()
    with tempfile.TemporaryDirectory(prefix="accuracy-bot-", ignore_cleanup_errors=True) as name:
        inbox = Inbox(Path(name))
        variables = {**os.environ, **watching.variables(Path(name), Path.cwd(), os.environ)}
        with (
            child(lambda: _start(words, variables), terminate) as process,
            _passing_signals_to(process),
        ):
            while process.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(SECONDS_BETWEEN_SAVES)
                if fresh := inbox.fresh():
                    news += fresh
                    # A full disk is told of at the end, and is no reason to leave the command.
                    with contextlib.suppress(InputError):
                        save_so_far()
    results = watch.results(news, how_it_failed(process.returncode))
    save_results(results, out)
    return results


def _start(words: Sequence[str], variables: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(words, env=variables, close_fds=False)
    except OSError as error:
        raise InputError(f"{words[0]}: {error.strerror}. Give a command after --.") from None


@contextlib.contextmanager
def _passing_signals_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    def pass_on(number: int, _: Any) -> None:
        # A terminal has sent its keys' signals to the command already.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_terminal():
            process.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_the_terminal() -> bool:
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
