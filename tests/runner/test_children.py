"""An interrupt that arrives while a child starts."""

import signal
import subprocess

import pytest

from accuracy_bot.runner.children import child, terminate

INTERRUPTS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(params=INTERRUPTS)
def number(request):
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, before)


def test_it_ends_the_child(number):
    started = []

    def start():
        started.append(subprocess.Popen(["sleep", "10"]))
        signal.raise_signal(number)
        return started[0]

    with pytest.raises(KeyboardInterrupt), child(start, terminate):
        pytest.fail("the interrupt was lost")
    assert started[0].returncode == -signal.SIGTERM
    assert signal.getsignal(number) is signal.default_int_handler


@pytest.mark.parametrize("is_ignored", [False, True])
def test_the_child_ignores_only_what_we_ignore(number, is_ignored):
    if is_ignored:
        signal.signal(number, signal.SIG_IGN)
    with child(lambda: subprocess.Popen(["cat"], stdin=subprocess.PIPE), terminate) as process:
        process.send_signal(number)
        process.communicate()
    assert process.returncode == (0 if is_ignored else -number)
