import os
import sys

import pytest

from accuracy_bot.records.results_file import load_results
from tests.command import MODELS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Nothing to measure"),
        (["resnet18", "--dtype", "bf16"], "'bfloat16'"),
        (["resnet18", "--set", "frezing=true"], "Did you mean 'freezing'"),
        (["resnet18", "--inductor-option", "max_autotune"], "KEY=VALUE"),
        (["resnet18", "--shard", "0/2"], "from 1 to N"),
        (["resnet18", "--device", "gpu0"], "--device gpu0"),
        (["resnet18", "--config", "missing.yml"], "missing.yml: cannot be read"),
        (["resnet18", "--python", "/no/such/python"], "a Python that has torch"),
        (["resnet18", "--setup", "missing.py"], "missing.py: no such file"),
        (["resnet18", "--out", "notes.txt"], "not a results file"),
        (["model.py"], "FILE.py:FUNCTION"),
        ([f"{MODELS}:conv_nte"], "Did you mean 'conv_net'"),
        ([f"{MODELS}:mlp", "--device", "xpu:99"], "sees no such device"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(cli, tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    done = cli("run", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.txt": "mine"}


def test_every_unknown_name_gets_a_suggestion_before_anything_is_measured(cli, tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/accuracy.yml").write_text(
        "models: [dpn107, gluon_inception_v3, resnet18.a1_in1k, resnet18.a1_in1j, resnet10t,\n"
        "  dpn170, resnetv2_50t]\n"
        "profiles: {p: {backend: indutcor, inductor_options: {max_fusion_sise: 2}}}\n"
        "overrides: [{model: lcnet050, tolerance: 0.1}]\n"
    )
    done = cli("run")
    assert done.returncode == 2
    expected = [
        "line 3: unknown backend 'indutcor'. Did you mean 'inductor'",
        "line 3: unknown Inductor option 'max_fusion_sise'. Did you mean 'max_fusion_size'",
        "line 1: unknown timm model 'resnet18.a1_in1j'. Did you mean 'resnet18.a1_in1k'",
        "line 2: unknown timm model 'dpn170'. Did you mean 'dpn107'",
        "line 2: resnetv2_50t has no pretrained weights",
        "line 4: unknown timm model 'lcnet050'. Did you mean 'lcnet_050'",
    ]
    for message, line in zip(expected, done.stderr.splitlines(), strict=True):
        assert message in line
    assert not (tmp_path / "results.json").exists()


@pytest.mark.slow
def test_a_pinned_device_that_is_missing_stops_the_run_unless_another_is_named(cli, tmp_path):
    (tmp_path / "c.yml").write_text(
        f"overrides: [{{model: '{MODELS}:mlp', device: xpu}}]\ndevice: xpu:99\n"
    )
    arguments = ("run", f"{MODELS}:mlp", "--config", "c.yml", "--set", "skip=true")
    done = cli(*arguments)
    assert done.returncode == 2
    assert "c.yml, line 2, device: xpu:99: " in done.stderr
    assert "Check the driver" in done.stderr
    assert not (tmp_path / "results.json").exists()
    cli(*arguments, "--device", "cpu")
    assert load_results(tmp_path / "results.json").plan[0].case.device == "cpu"


@pytest.mark.slow
def test_a_pinned_device_that_is_listed_but_broken_is_not_blamed_on_the_install(cli, tmp_path):
    (tmp_path / "c.yml").write_text("device: xpu\n")
    (tmp_path / "sitecustomize.py").write_text(
        "import torch\n"
        "def dead(*_): raise RuntimeError('the driver is gone')\n"
        "torch.xpu.is_available = torch.xpu.device_count = lambda: 1\n"
        "torch.xpu.set_device = dead\n"
    )
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nPYTHONPATH="{tmp_path}:$PYTHONPATH" exec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    done = cli("run", f"{MODELS}:mlp", "--config", "c.yml", "--python", python)
    assert done.returncode == 2
    assert "c.yml, line 1, device: xpu: " in done.stderr
    assert "the driver is gone" in done.stderr


def test_a_torch_that_fails_to_load_is_not_called_missing(cli, tmp_path):
    (tmp_path / "torch.py").write_text("raise NotADirectoryError('/cache')")
    done = cli("run", "resnet18", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 2
    assert "NotADirectoryError: /cache. Fix that error" in done.stderr
