"""Measure four timm models, change Inductor, measure them again, and compare."""

from dataclasses import replace
from pathlib import Path

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import Comparison
from accuracy_bot.records.config import Config, Override, Profile
from accuracy_bot.records.settings import DEFAULT_TOLERANCE
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.server import WORKER
from accuracy_bot.suite.run import Progress, run_suite

PULL_REQUEST = WORKER.with_name("demo_change.py")
# Tight enough for float32 rounding to matter.
TOLERANCE = 1e-7
CONFIG = Config(
    models=["lcnet_050", "test_efficientnet", "resnet18", "test_vit"],
    profiles={"tight": Profile(weights="seeded", batch_size=2, tolerance=TOLERANCE)},
    overrides=[Override(model="test_efficientnet", tolerance=DEFAULT_TOLERANCE["inference"])],
)


def run_demo(python: str, folder: Path, progress: Progress) -> Comparison:
    request = Request(config=CONFIG, python=python, device="cpu", cache_scope="demo")
    progress.say(f"Measuring main, with a tight tolerance of {TOLERANCE:g} for three models.")
    main = run_suite(request, folder / "main.json", progress)
    progress.say("Measuring a PR that reorders linear layers, and breaks hardswish and silu.")
    changed = replace(request, forced=Profile(setup=str(PULL_REQUEST)))
    return compare(run_suite(changed, folder / "pr.json", progress), main)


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
