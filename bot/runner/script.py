"""Fills in the standalone script that reproduces a failure without this package."""

import pprint
from typing import Any

from bot.runner.checkout import is_factory
from bot.runner.plan import Task
from bot.runner.server import WORKER

_HALF = {
    "bfloat16": "bfloat16",
    "amp_bf16": "bfloat16",
    "float16": "float16",
    "amp_fp16": "float16",
}
_COPIED = {
    *("backend", "via", "weights", "seed", "batch_size", "dynamic", "channels_last"),
    *("setup", "threads"),
}


def standalone_script(task: Task, symptom: dict[str, Any]) -> str:
    source = WORKER.with_name("standalone.py").read_text(encoding="utf-8")
    needs_seeding = task.settings.weights == "seeded" and not is_factory(task.case.model)
    seeded = WORKER.with_name("seeded.py").read_text(encoding="utf-8")
    seeded = seeded.partition("from __future__ import annotations\n\n")[2] + "\n"
    source = source.replace("from .seeded import calibrate, redraw\n", seeded * needs_seeding)
    case = pprint.pformat(_describe(task) | symptom, sort_dicts=False, width=100)
    return source.replace("CASE: dict[str, Any] = {}", f"CASE = {case}")


def _describe(task: Task) -> dict[str, Any]:
    settings, on_cuda = task.settings, task.case.device == "cuda"
    is_training = settings.mode == "training"
    half = _HALF.get(settings.dtype)
    uses_amp = settings.dtype.startswith("amp") or settings.force_amp
    switches = {
        "fallback_random": True,
        "freezing": settings.freezing and not is_training,
        "max_autotune": settings.max_autotune,
        "emulate_precision_casts": settings.emulate_precision_casts,
        "triton.cudagraphs": settings.cudagraphs and on_cuda,
    }
    optimizers = {"adam": "Adam", "sgd": "SGD", "auto": "Adam" if on_cuda else None}
    return {
        "model": task.case.model,
        "device": task.case.device,
        "training": is_training,
        "cast": half if half and not uses_amp else "float32",
        "amp": half if uses_amp else None,
        **settings.model_dump(include=_COPIED),
        "options": {name: True for name, on in switches.items() if on} | settings.inductor_options,
        "optimizer": optimizers.get(settings.optimizer) if is_training else None,
        "loss_scale": 1000 if settings.scaled_loss else 1,
        "tolerance": task.limits.tolerance,
    }
