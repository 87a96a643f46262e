"""A few quick cases from the detection and diagnosis benchmarks."""

import json
import re
import subprocess
import sys

import pytest

from benchmarks.detection import setup_file
from tests.command import ROOT, report

SMALL = f"{ROOT}/benchmarks/small_models.py"


def diagnose(cli, *arguments):
    done = cli("diagnose", *arguments, "--format", "json")
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.returncode == (found["cause"] == "bug"), done.stderr
    return found


@pytest.mark.slow
def test_a_planted_bug_is_placed_and_its_script_stands_alone(cli, tmp_path):
    fault = setup_file(tmp_path, "in_decomposition('gelu', 0.02)")
    found = diagnose(cli, f"{SMALL}:mlp", "--setup", fault)
    assert (found["cause"], found["backend"], found["stage"]) == ("bug", "inductor", "rewrite")
    assert (found["subsystem"], found["operator"], found["module"]) == (
        "decomposition",
        "aten.gelu",
        "2",
    )

    script = [
        sys.executable,
        "-c",
        "import runpy, sys; sys.modules['accuracy_bot'] = None\n"
        f"runpy.run_path({found['script']!r}, run_name='__main__')",
    ]
    broken = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    fault.write_text("")
    mended = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert (broken.returncode, mended.returncode) == (1, 0), mended.stderr
    assert re.fullmatch(r"A result is off by [\d.]+%, because of aten\.gelu\.\n", broken.stdout)


def test_a_case_that_passes_is_not_reproduced(cli):
    found = diagnose(cli, f"{SMALL}:mlp", "--backend", "eager")
    assert (found["cause"], found["backend"], found["module"]) == ("not_reproduced", None, None)


@pytest.mark.slow
def test_a_run_with_a_baseline_confirms_diagnoses_and_says_what_report_does(cli, tmp_path):
    models = [f"{SMALL}:{name}" for name in ("round_trip", "mlp", "conv_net")]
    assert cli("run", *models, "--backend", "eager", "--out", "main.json").returncode == 0
    faults = setup_file(tmp_path, "in_lowering('sigmoid', 0.05); in_decomposition('gelu', 1e-5)")
    options = ["--setup", faults, "--baseline", "main.json", "--out", "pr.json"]
    ran = cli("run", *models, *options, "--save-outputs", "saved")
    reported = cli("report", "pr.json", "--baseline", "main.json")
    assert (ran.returncode, ran.stdout) == (1, reported.stdout)
    assert "Next: accuracy-bot report pr.json --baseline main.json" in ran.stderr
    rounding, quiet, bug = report(tmp_path, "pr.json", "--baseline", "main.json")["cases"]
    assert (quiet["status"], quiet["change"], quiet["suggestion"]) == ("pass", "new_failure", None)
    assert "aten.gelu is wrong" in quiet["finding"]
    assert [each["status"] for each in bug["attempts"]] == ["fail_accuracy"] * 2
    assert (bug["diagnosis"]["cause"], bug["no_suggestion"]) == ("bug", "diagnosed as a bug")
    assert (rounding["diagnosis"]["cause"], rounding["finding"]) == ("rounding", None)
    assert rounding["diagnosis"]["remedy"] == {"emulate_precision_casts": True}

    # The experiments ran with other backends, and must not have saved their outputs.
    cli("run", *models, "--setup", faults, "--compare-outputs", "saved")
    statuses = [each["status"] for each in report(tmp_path, "results.json")["cases"]]
    assert statuses == ["fail_accuracy", "pass", "fail_accuracy"]


def test_drift_is_diagnosed_and_a_bug_behind_it_is_red(cli, tmp_path):
    run = ["run", f"{SMALL}:mlp", "--dtype", "bfloat16", "--backend", "aot_eager_decomp_partition"]
    assert cli(*run, "--out", "main.json").returncode == 0
    fault = setup_file(tmp_path, "in_decomposition('gelu', 0.008)")
    assert cli(*run, "--setup", fault, "--baseline", "main.json").returncode == 1
    (found,) = report(tmp_path, "results.json", "--baseline", "main.json")["cases"]
    assert (found["status"], found["change"]) == ("pass", "new_failure")
    assert found["finding"].startswith("It was diagnosed as a bug. In float32")
