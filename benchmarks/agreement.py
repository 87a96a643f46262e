"""Compares our statuses with those of PyTorch's harness, on pretrained resnet18."""

import argparse
import itertools
import sys
from pathlib import Path

from benchmarks.harness import check_copy, run_harness, run_ours

MODEL = "resnet18"
FAULT = "cpp.inject_relu_bug_TESTING_ONLY=accuracy"
# The harness reads an option's type from its current value, which for this one is None.
PLANT = """\
import torch._inductor.config
torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "accuracy"
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Path, help="a copy of PyTorch's benchmarks/dynamo")
    parser.add_argument("--work", type=Path, default=Path("build/agreement"))
    parser.add_argument("--bfloat16-batch", default="8", help="for CPUs that emulate bfloat16")
    arguments = parser.parse_args()
    harness, work = arguments.harness.resolve(), arguments.work.resolve()
    check_copy(harness, [MODEL])
    (work / "plant").mkdir(parents=True, exist_ok=True)
    (work / "plant" / "sitecustomize.py").write_text(PLANT)
    disagreements = 0
    print("| Mode | Dtype | Batch | Inductor | Harness | Ours |\n|---|---|--:|---|---|---|")
    for dtype, mode, is_faulty in itertools.product(
        ("float32", "bfloat16"), ("inference", "training"), (False, True)
    ):
        batch = arguments.bfloat16_batch if dtype == "bfloat16" else "8"
        env = {"PYTHONPATH": str(work / "plant")} if is_faulty else {}
        theirs = run_harness(
            harness, MODEL, mode, dtype, work / "theirs", env, "--batch-size", batch
        )
        options = ["--set", f"batch_size={batch}", *(["--inductor-option", FAULT] * is_faulty)]
        ours = run_ours([MODEL], mode, dtype, work / "ours", {}, *options)
        disagreements += ours.statuses != theirs.statuses
        cells = (mode, dtype, batch, "ReLU bug" if is_faulty else "clean")
        print(
            "|", " | ".join([*cells, theirs.statuses[MODEL], ours.statuses[MODEL]]), "|", flush=True
        )
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
