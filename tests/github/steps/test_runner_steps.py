"""The steps that run on the user's runner, short of Inductor. `make e2e` covers that."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import load_results
from tests.command import COMMAND, MODELS
from tests.runner.test_isolation import still_running, wait_for

CSV = "dev,name,batch_size,accuracy\ncuda,dpn107,8,{}\ncuda,resnet18,8,pass\n"
LOG = """\
cuda train dpn107
RMSE (res-fp64): 0.09441, (ref-fp64): 0.02971 and shape=torch.Size([1536]). \
res.dtype: torch.float32, multiplier: 3.000000, tol: 0.040000
Accuracy failed for key name stem.weight.grad
fail_accuracy
"""


@pytest.mark.parametrize(("scale", "cause"), [(1, "not_reproduced"), (2, "bug")])
@pytest.mark.torch
def test_a_diagnosis_is_run_and_read_back(stage, hub, tmp_path, monkeypatch, scale, cause):
    monkeypatch.chdir(tmp_path)
    backend = f"lambda g, _: lambda *x: [t * {scale} for t in g(*x)]"
    Path("s.py").write_text(f"import torch\ntorch._dynamo.register_backend({backend}, 'ours')\n")
    Path("m.py").write_text("import torch\ndef f(): return torch.nn.ReLU(), (torch.ones(2),)\n")
    number = stage.open_pull(files={CONFIG_PATH: "models: [m.py:f]\n"})
    said = stage.say(number, "@bot diagnose accuracy m.py:f")
    inputs = {"plan": said.outputs["plan"], "python": sys.executable}
    inputs["arguments"] = f"--backend ours --setup s.py --device cpu --cache-dir {tmp_path}/cache"
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    outputs = stage.step("measure", said.run, "measure", said.event, variables, **inputs)
    stage.upload_folder(said.run, outputs)
    (diagnosis,) = load_results(Path(outputs["folder"]) / "results.json").diagnoses
    assert diagnosis.cause == cause
    said.finish()
    assert "gave no answer" not in stage.seen(number)[1]


def test_a_job_that_runs_pytorchs_harness_gets_a_report(stage, hub, tmp_path):
    def import_and_upload(run, event, status, log):
        (tmp_path / "out put.csv").write_text(CSV.format(status))
        (tmp_path / "job.log").write_text(log)
        arguments = f"'{tmp_path}/out put.csv' {tmp_path}/*.log --mode training --dtype amp_fp16"
        outputs = stage.step("import", run, "measure", event, arguments=arguments)
        stage.upload_folder(run, outputs)
        run |= {"status": "completed", "conclusion": "success"}

    run = hub.start_run("accuracy-baseline.yml", "push")
    import_and_upload(run, {}, "pass", "cuda train dpn107\npass\n")
    stage.step("baseline", run, "record", {})
    number = stage.open_pull()
    run = hub.start_run("accuracy.yml", "pull_request", number)
    import_and_upload(run, {"pull_request": hub.pull(number)}, "fail_accuracy", LOG)
    stage.report(run)
    state, comment = stage.seen(number)
    assert state == "failure"
    assert "0.04 → 0.08" in comment


def test_the_code_under_test_gets_no_token_and_a_crash_is_not_finished(stage, hub, tmp_path, pull):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\nenv > {tmp_path}/seen\nexit 3\n")
    python.chmod(0o755)
    run, event = (
        hub.start_run("accuracy.yml", "pull_request", pull),
        {"pull_request": hub.pull(pull)},
    )
    plan = stage.step("plan", run, "plan", event)["plan"]
    plan = json.dumps(json.loads(plan) | {"models": ["resnet18"]})
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": "/their/torch", "HOME": str(tmp_path)}
    with pytest.raises(InputError, match="ended with code 2"):
        stage.step("measure", run, "measure", event, variables, plan=plan, python=python)
    seen = (tmp_path / "seen").read_text()
    assert "PYTHONPATH=/their/torch" in seen
    assert "token-" not in seen
    assert stage.outputs["artifact"] == "accuracy-results-measure-1-1-attempt-1"
    assert not (Path(stage.outputs["folder"]) / "finished").exists()


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGINT, signal.SIGTERM]])
@pytest.mark.torch
def test_a_cancelled_job_cleans_up_and_keeps_its_kernels(stage, hub, tmp_path, pull, signals):
    scratch, cache = tmp_path / "scratch", tmp_path / "cache"
    scratch.mkdir()
    # In Inductor's place, since what matters is that a new file of the cache is listed.
    (tmp_path / "setup.py").write_text(
        "import os, pathlib\n"
        "kernel = pathlib.Path(os.environ['TORCHINDUCTOR_CACHE_DIR'], 'kernel.so')\n"
        "kernel.write_text('compiled')\n"
    )
    run = hub.start_run("accuracy.yml", "pull_request", pull)
    event = {"pull_request": hub.pull(pull)}
    plan = json.loads(stage.step("plan", run, "plan", event)["plan"])
    inputs = {
        "plan": json.dumps(plan | {"models": [f"{MODELS}:hangs"]}),
        "python": sys.executable,
        "arguments": f"--backend eager --device cpu --setup setup.py --cache-dir {cache}",
    }
    environment = stage.environment(run, "measure", event, **inputs)
    step = subprocess.Popen(
        [*COMMAND, "github", "measure"],
        cwd=tmp_path,
        env=os.environ | environment | {"TMPDIR": str(scratch), "ACCURACY_MATRIX_JOBS": "2"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: (tmp_path / "pids").exists() or step.poll() is not None)
        assert list(scratch.glob("accuracy-bot-*"))
    finally:
        for number in signals:
            step.send_signal(number)
    assert step.wait(120) == 130
    assert (still_running(tmp_path), list(scratch.glob("accuracy-bot-*"))) == ([], [])
    (manifest,) = cache.rglob("manifest.json")
    assert "kernel.so" in json.loads(manifest.read_text())
    (folder,) = (p for p in Path(environment["RUNNER_TEMP"]).glob("accuracy-*") if p.is_dir())
    uploaded = {path.name for path in folder.iterdir() if path.is_file()}
    assert uploaded == {"results.json", "matrix-2-jobs-1-shards-measure"}


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"shards": "300"}, "shards: should be less than or equal to 256"),
        ({"plan": "{"}, "pass the `plan` output"),
        ({"arguments": "'open"}, "arguments: No closing quotation"),
        ({}, "needs the `plan` input"),
    ],
)
def test_a_bad_input_is_named(stage, hub, inputs, words):
    with pytest.raises(InputError, match=words):
        stage.step("measure", hub.start_run("accuracy.yml", "push"), "measure", {}, **inputs)


def test_outside_a_workflow_the_command_says_what_it_is_for(cli):
    done = cli("github", "report", env={"PATH": os.environ["PATH"]})
    assert (done.returncode, "inside a GitHub workflow" in done.stderr) == (2, True)
