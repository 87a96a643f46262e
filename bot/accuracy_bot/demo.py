"""Measure four models, change Inductor, measure them again, and compare."""

from dataclasses import replace
from pathlib import Path

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import Comparison
from accuracy_bot.records.config import Config, Override, Profile
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.server import WORKER
from accuracy_bot.suite.run import Progress, run_suite

PULL_REQUEST = WORKER.with_name("demo_change.py")
ROUNDING = "accuracy_bot.worker.demo_model:casts"
_SMALL = {"weights": "seeded", "batch_size": 2, "skip": True}
_CASES = {
    "lcnet_050": "inference",
    "test_vit": "training-amp_bf16",
    ROUNDING: "inference",
    "test_resnet": "inference",
}
CONFIG = Config(
    models=list(_CASES),
    profiles={
        "inference": Profile.model_validate(_SMALL | {"emulate_precision_casts": True}),
        "training-amp_bf16": Profile.model_validate(
            _SMALL | {"mode": "training", "dtype": "amp_bf16"}
        ),
    },
    overrides=[Override(model=model, profile=name, skip=False) for model, name in _CASES.items()],
)


def run_demo(python: str, folder: Path, progress: Progress) -> Comparison:
    request = Request(config=CONFIG, python=python, device="cpu", cache_scope="demo")
    progress.say("Measuring main.")
    main = run_suite(request, folder / "main.json", progress)
    progress.say("Measuring a PR that drops casts, and breaks hardswish and gelu.")
    changed = replace(request, forced=Profile(setup=str(PULL_REQUEST)))
    found = compare(run_suite(changed, folder / "pr.json", progress), main)
    return replace(found, cases=tuple(each for each in found.cases if each.change != "skipped"))


def went_as_planned(comparison: Comparison) -> bool:
    """A bug, one inside the tolerance, a rounding failure that gets a bump, and no change."""
    seen = [
        (each.change, bool(each.outcome and each.outcome.passed), bool(each.suggestion))
        for each in comparison.cases
    ]
    return seen == [
        ("new_failure", False, False),
        ("new_failure", True, False),
        ("new_failure", False, True),
        ("unchanged", True, False),
    ]
