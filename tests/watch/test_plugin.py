"""`pytest --accuracy` on a suite that knows nothing of it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import report

SUITE = Path(__file__).with_name("suite.py")


def run_pytest(folder, *options):
    words = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-rf",
        "--show-capture=no",
        *map(str, options),
    ]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    env["TORCHINDUCTOR_CACHE_DIR"] = f"{env['XDG_CACHE_HOME']}/inductor"
    return subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, check=False)


@pytest.mark.torch
def test_only_the_tests_that_ran_a_miscompiled_graph_fail(tmp_path):
    done = run_pytest(tmp_path, SUITE, "--accuracy", "--accuracy-out", "out.json", "-n", 2)
    assert "3 failed, 5 passed" in done.stdout, done.stdout
    assert "aten.gelu_backward in the backward pass" in done.stdout
    assert "tests/watch/suite.py:16" in done.stdout
    found = {
        each["model"].rpartition(".")[2]: each for each in report(tmp_path, "out.json")["cases"]
    }
    assert found["noisy"]["links"]["rewrite"] == "holds"
    assert found["step"]["links"] == {"capture": None, "rewrite": "holds", "kernels": "holds"}
    assert "needs about" in found["outer"]["reason"]

    done = run_pytest(tmp_path, SUITE, "--accuracy-baseline", "out.json", "-k", "gradient")
    assert (done.returncode, "3 passed" in done.stdout) == (0, True), done.stdout


def test_without_the_flag_nothing_is_loaded_and_with_it_no_compile_is_not_green(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it(request):\n"
        "    assert 'torch' not in sys.modules\n"
        "    assert ('accuracy_bot.judge' in sys.modules) == request.config.option.accuracy\n"
    )
    assert run_pytest(tmp_path).returncode == 0
    done = run_pytest(tmp_path, "--accuracy")
    assert (done.returncode, "1 passed" in done.stdout) == (1, True)
    assert "ran no graph" in done.stdout
