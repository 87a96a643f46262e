"""Runs Hugging Face and TorchBench models with Inductor, clean and with a planted fault."""

import argparse
import os
import sys
from pathlib import Path

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results_file import load_results
from benchmarks.harness import run_harness, run_ours

ROOT = Path(__file__).resolve().parent.parent
HUGGING_FACE = {
    "hf:DistilBertForMaskedLM": "training",
    "hf:ElectraForCausalLM": "training",
    "hf:GPT2ForSequenceClassification": "inference",
    "hf:PLBartForCausalLM": "inference",
    "hf:RobertaForCausalLM": "inference",
    "hf:T5ForConditionalGeneration": "inference",
}
TORCHBENCH = {
    "torchbench:phlippe_resnet": "training",
    "torchbench:dcgan": "inference",
    "torchbench:functorch_dp_cifar10": "inference",
}
COMPARED = ("hf:DistilBertForMaskedLM", "hf:ElectraForCausalLM")
# Every one of these models normalises, through rsqrt or through sqrt and a reciprocal.
PLANT = """\
from benchmarks.faults import in_lowering
in_lowering("rsqrt", 0.05)
in_lowering("reciprocal", 0.05)
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harness", type=Path, help="a copy of PyTorch's benchmarks/dynamo")
    parser.add_argument("--torchbench", type=Path, help="a clone of pytorch/benchmark")
    parser.add_argument("--only", default="", help="run the models whose name has this in it")
    parser.add_argument("--work", type=Path, default=Path("build/suites"))
    arguments = parser.parse_args()
    work, clone = arguments.work.resolve(), arguments.torchbench
    plant = work / "plant" / "sitecustomize.py"
    plant.parent.mkdir(parents=True, exist_ok=True)
    plant.write_text(PLANT)
    paths = [str(ROOT), *([str(clone.resolve())] if clone else [])]
    wrong = 0
    print("| Model | Mode | Inductor | Status | Verdict | RMSE ratio | Harness | Seconds |")
    print("|---|---|---|---|---|--:|---|--:|")
    for model, mode in (HUGGING_FACE | (TORCHBENCH if clone else {})).items():
        clean = None
        for is_faulty in (False, True) if arguments.only in model else ():
            env, options = {"PYTHONPATH": os.pathsep.join(paths)}, ["--setup", str(plant)]
            ours = run_ours([model], mode, "float32", work / "ours", env, *options * is_faulty)
            results, theirs = load_results(work / "ours" / "results.json"), ""
            comparison, clean = compare(results, clean), results
            verdict, outcome = comparison.verdict, comparison.cases[0].outcome
            assert outcome
            judged = outcome.shown
            if arguments.harness and model in COMPARED:
                env = {"PYTHONPATH": os.pathsep.join([*[str(plant.parent)] * is_faulty, *paths])}
                ran = run_harness(
                    arguments.harness.resolve(), model, mode, "float32", work / "theirs", env
                )
                (theirs,) = ran.statuses.values()
            wrong += verdict != ("fail" if is_faulty else "pass") or theirs not in (
                "",
                judged.status,
            )
            status = judged.status + ", finding" * bool(judged.findings and judged.passed)
            ratio = f"{judged.worst.ratio:,.1f}" if judged.worst and judged.worst.ratio else ""
            cells = (model, mode, "fault" if is_faulty else "clean", status, verdict, ratio, theirs)
            print("|", " | ".join(cells), f"| {ours.seconds:.0f} |", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
