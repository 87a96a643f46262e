"""Scores `accuracy-bot diagnose` on failures whose cause is known."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.detection import ROOT, setup_file

SMALL = f"{ROOT}/benchmarks/small_models.py"
KERNELS, REWRITE = "kernels", "rewrite"
BF16, TRAINING = "--dtype bfloat16", "--mode training"


class Planted(NamedTuple):
    model: str
    options: str
    fault: str
    # None where the compile raises, so that no link runs.
    stage: str | None
    # Patterns for the operator and for the module that count as right.
    operator: str
    module: str


PLANTED = [
    Planted("conv_net", "", "relu_bug('accuracy')", KERNELS, "relu", "2"),
    Planted("conv_net", "", "in_lowering('sigmoid', 0.05)", KERNELS, "sigmoid", "4"),
    Planted("conv_net", "", "in_pass('convolution', 'shift')", REWRITE, "convolution", "3"),
    Planted("conv_net", "", "relu_bug('compile_error')", None, "relu", "2"),
    Planted("mlp", "", "in_decomposition('gelu', 0.02)", REWRITE, "gelu", "2"),
    Planted("mlp", "", "in_decomposition('native_layer_norm', 0.01)", REWRITE, "layer_norm", "1"),
    Planted("mlp", "", "in_code('0[.]7071067811865476', '0.6')", KERNELS, "mul|erf", "2"),
    Planted("mlp", BF16, "in_lowering('tanh', 0.2, only='bfloat16')", KERNELS, "tanh", "4"),
    Planted("mlp", BF16, "in_lowering('tanh', 0.03, only='bfloat16')", KERNELS, "tanh", "4"),
    Planted(
        *("mlp_with_loss", TRAINING, "in_decomposition('gelu_backward', 0.2)"),
        *(REWRITE, "gelu_backward", "2"),
    ),
    Planted("test_vit", "", "in_decomposition('gelu', 0.02)", REWRITE, "gelu", "blocks.0.mlp.act"),
    Planted("test_resnet", "", "in_lowering('mean', 0.02)", KERNELS, "mean", "global_pool.pool"),
]
# Backends that are not Inductor, each with one wrong operator, and the mode that shows it.
OWNED = f"{ROOT}/tests/worker/owned_models.py"
OTHER_BACKENDS = [
    ("wrong_tanh", "inference", "aten.tanh"),
    ("wrong_silu", "inference", "silu"),
    ("wrong_softmax", "training", "aten._softmax"),
    ("wrong_gelu_backward", "training", "aten.gelu_backward"),
    ("wrong_norm_backward", "training", "aten.native_layer_norm_backward"),
]
# Model, options and the true cause. The last is fixed in torch releases after 2.14.1.
REAL = [
    ("cancelling_conv", f"{BF16} --set freezing=true", "rounding"),
    ("round_trip", "", "rounding"),
    ("shift_in_place", "", "bug"),
]


def diagnose(model: str, options: list[str], work: Path) -> dict:
    name = model if model.startswith("test_") or ":" in model else f"{SMALL}:{model}"
    command = [sys.executable, "-m", "accuracy_bot", "diagnose", name, "--format", "json", *options]
    command += ["--device", "cpu", "--weights", "seeded", "--cache-scope", "benchmarks"]
    started = time.monotonic()
    done = subprocess.run(command, cwd=work, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    found = json.loads(done.stdout)
    print(json.dumps(found["evidence"], indent=1), file=sys.stderr)
    return found | {"seconds": time.monotonic() - started}


def show(model: str, what: str, found: dict) -> None:
    answers = [found[key] or "" for key in ("cause", "stage", "operator", "module")]
    print(f"| {model} | {what} | {' | '.join(answers)} | {found['seconds']:.0f} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/diagnosis"))
    work = parser.parse_args().work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    print(f"| Model | Fault | Cause | Stage | Operator | Module | Seconds |\n|{'---|' * 6}--:|")
    real = stages = places = called_rounding = 0
    for model, options, truth in REAL:
        found = diagnose(model, options.split(), work)
        show(model, f"none: real {truth}", found)
        real += found["cause"] == truth
    for case in PLANTED:
        options = [*case.options.split(), "--setup", str(setup_file(work, case.fault))]
        found = diagnose(case.model, options, work)
        show(case.model, f"`{case.fault}`", found)
        stages += found["stage"] == case.stage
        places += bool(
            re.search(case.operator, found["operator"] or "") or found["module"] == case.module
        )
        called_rounding += found["cause"] == "rounding"
    named, os.environ["FAULT"] = 0, "1"
    for backend, mode, operator in OTHER_BACKENDS:
        options = ["--setup", OWNED, "--backend", backend, "--mode", mode]
        found = diagnose(f"{OWNED}:many_operators", options, work)
        show("many_operators", f"`{backend}`", found)
        named += found["operator"] == operator
    print(
        f"\nOf {len(PLANTED)} planted faults: the stage is right for {stages}, the operator or "
        f"module for {places}, and {called_rounding} are called rounding. "
        f"Of {len(REAL)} real failures, the cause is right for {real}. "
        f"Of {len(OTHER_BACKENDS)} faults in other backends, the operator is right for {named}."
    )
    is_right = stages == len(PLANTED) and places >= 0.8 * len(PLANTED) and real == len(REAL)
    return int(not is_right or called_rounding > 0 or named < 0.8 * len(OTHER_BACKENDS))


if __name__ == "__main__":
    sys.exit(main())
