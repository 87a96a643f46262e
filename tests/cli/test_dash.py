"""`-` as an output is standard output, which then holds nothing else."""

import json
import os
from datetime import datetime, timezone

import pytest

from accuracy_bot.records.results_file import parse_results, save_results
from accuracy_bot.store.store import Store
from tests.builders import passing, results

MODEL = """\
import torch

torch._dynamo.register_backend(lambda g, _: lambda *x: [t * 2 for t in g(*x)], "doubles")
"""
NET = "import torch\ndef net(): return torch.nn.Linear(4, 4), torch.randn(2, 4)\n"


@pytest.fixture
def dash(cli, tmp_path):
    """Runs a command beside a file named `-`, which must be neither read nor written."""
    main = results(passing(), commit="a" * 40)
    save_results(main, tmp_path / "r.json")
    save_results(results(), tmp_path / "empty.json")
    Store.in_folder(tmp_path / "store").add(main, datetime.now(timezone.utc))
    files = {"-": "mine", "net.py": NET, "mine.py": MODEL, "a.csv": "name,accuracy\ndpn107,pass\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def run(command):
        done = cli(*command.split(), env=os.environ | {"TMPDIR": str(tmp_path)})
        assert [(each.name, each.read_text()) for each in tmp_path.glob("-*")] == [("-", "mine")]
        return done

    return run


def printed(done):
    assert done.stdout, done.stderr
    return parse_results(done.stdout.encode(), "stdout")


@pytest.mark.parametrize(
    "command",
    [
        "import a.csv",
        "baseline get --store store",
        pytest.param(
            "run net.py:net --backend eager --baseline empty.json", marks=pytest.mark.torch
        ),
        pytest.param(
            "compare net.py:net --backend eager --base-set backend=aot_eager",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_results(dash, command):
    done = dash(f"{command} --out -")
    assert ([each.status for each in printed(done).attempts], done.returncode) == (["pass"], 0)


@pytest.mark.torch
def test_a_diagnosed_bug_is_printed_and_exits_with_1(dash):
    done = dash("diagnose net.py:net --setup mine.py --backend doubles --out -")
    assert ([each.cause for each in printed(done).diagnoses], done.returncode) == (["bug"], 1)


def test_other_formats(dash):
    header, row = dash("export r.json --out - --dashboard d.json").stdout.splitlines()
    assert header.startswith("dev,name") and "dpn107" in row
    records = dash("export r.json --dashboard - --out o.csv").stdout.splitlines()
    assert {json.loads(each)["model"]["name"] for each in records} == {"dpn107"}
    done = dash("history r.json --html -")
    assert done.stdout.lower().startswith("<!doctype") and done.stdout.strip().endswith("</html>")
    assert "1 passing" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "export r.json --expected -",
        "baseline add r.json --store -",
        "run net.py:net --save-outputs -",
        "run net.py:net --cache-dir -",
        "bump r.json --config -",
        "init --config-only -",
    ],
)
def test_a_folder_or_a_file_to_edit_is_refused(dash, command):
    done = dash(command)
    assert (done.returncode, "standard output cannot hold this" in done.stderr) == (2, True)
