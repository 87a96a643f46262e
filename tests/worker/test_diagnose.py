"""A few quick cases from the detection and diagnosis benchmarks."""

import json
import subprocess
import sys

from benchmarks.detection import setup_file
from tests.command import ROOT, report

SMALL = f"{ROOT}/benchmarks/small_models.py"


def diagnose(cli, *arguments):
    done = cli("diagnose", *arguments, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_planted_bug_is_placed_and_its_script_stands_alone(cli, tmp_path):
    fault = setup_file(tmp_path, "in_decomposition('gelu', 0.02)")
    found = diagnose(cli, f"{SMALL}:mlp", "--setup", fault)
    assert (found["cause"], found["backend"]) == ("bug", "aot_eager_decomp_partition")
    assert (found["subsystem"], found["operator"], found["module"]) == (
        "decomposition",
        "aten.gelu",
        "2",
    )

    script = [
        sys.executable,
        "-c",
        "import runpy, sys; sys.modules['bot'] = None\n"
        f"runpy.run_path({found['script']!r}, run_name='__main__')",
    ]
    broken = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    fault.write_text("")
    mended = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert (broken.returncode, mended.returncode) == (1, 0), mended.stderr
    assert "output: compiled RMSE" in broken.stdout


def test_a_case_that_passes_is_not_reproduced(cli):
    found = diagnose(cli, f"{SMALL}:mlp", "--backend", "eager")
    assert (found["cause"], found["backend"], found["module"]) == ("not_reproduced", None, None)


def test_new_failures_are_confirmed_and_diagnosed_and_small_faults_are_drift(cli, tmp_path):
    models = [f"{SMALL}:{name}" for name in ("round_trip", "mlp", "conv_net")]
    assert cli("run", *models, "--backend", "eager", "--out", "main.json").returncode == 0
    faults = setup_file(tmp_path, "in_lowering('sigmoid', 0.05); in_decomposition('gelu', 1e-5)")
    cli("run", *models, "--setup", faults, "--baseline", "main.json", "--out", "pr.json")
    rounding, drift, bug = report(tmp_path, "pr.json", "--baseline", "main.json")["cases"]
    assert (drift["status"], drift["change"], len(drift["attempts"])) == ("pass", "drift", 1)
    assert [each["status"] for each in bug["attempts"]] == ["fail_accuracy"] * 2
    assert (bug["diagnosis"]["cause"], bug["no_suggestion"]) == ("bug", "diagnosed as a bug")
    assert rounding["diagnosis"]["cause"] == "rounding"
    assert rounding["diagnosis"]["remedy"] == {"emulate_precision_casts": True}
