"""Finds where an error arises: in which part of the compiler, and in which module."""

from __future__ import annotations

import functools
import tempfile
from typing import Any

import torch
from torch import nn

from . import figures, private, protocol, snapshot
from .bench import Bench
from .events import Events
from .snapshot import Snapshot
from .trial import Role

# Of a larger activation only a regular sample is kept, to bound the memory.
MAX_ELEMENTS = 2**18
# The module's name, whether the value is its input, and the value.
Sighting = tuple[str, bool, torch.Tensor]


def bisect(job: dict[str, Any], events: Events) -> None:
    bench = protocol.prepare(job, events)

    def passes() -> bool:
        try:
            compiled = bench.trial("compiled").run()[-1]
        except Exception:
            return False
        reference = bench.reference[-1] if bench.reference else {}
        return not _shows_symptom(job, reference, bench.eager[-1], compiled)

    folder = tempfile.mkdtemp(dir=job["scratch"])
    subsystem, operator = private.bisect(job["settings"]["backend"], passes, folder)
    events.send("answer", {"subsystem": subsystem, "operator": operator})


def find_module(job: dict[str, Any], events: Events) -> None:
    bench = protocol.prepare(job, events)
    roles: tuple[Role, ...] = ("reference", "eager", "compiled")
    results, sightings = zip(*(_instrumented_run(bench, role) for role in roles), strict=True)
    # Keeping each module's output changes what gets fused, which may remove the error.
    if not _shows_symptom(job, *results):
        events.send("answer", {"reproduced": False})
        return
    module, in_backward = _first_in_forward(job, *sightings), False
    if module is None:
        order = [name for name, _, _ in sightings[0]]
        module, in_backward = _first_in_backward(job, order, *results), True
    if module == "":
        module = type(bench.subject.model).__name__
    events.send("answer", {"reproduced": True, "module": module, "in_backward": in_backward})


def _shows_symptom(
    job: dict[str, Any], reference: Snapshot, eager: Snapshot, compiled: Snapshot
) -> bool:
    name, limit = job["symptom"]["tensor"], job["symptom"]["max_rmse"]
    if name is None:
        return False
    row = figures.describe(reference.get(name), eager.get(name), compiled.get(name))
    if limit is not None and "compiled_rmse" in row:
        return not row["compiled_rmse"] <= limit
    return not row.get("close_at", torch.inf) <= job["limits"]["tolerance"]


def _instrumented_run(bench: Bench, role: Role) -> tuple[Snapshot, list[Sighting]]:
    trial = bench.trial(role)
    seen: list[Sighting] = []

    def keep(name: str, is_input: bool, _module: nn.Module, *values: Any) -> None:
        value = values[-1]
        value = value[0] if isinstance(value, tuple | list) and value else value
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            stride = (value.numel() // MAX_ELEMENTS) | 1
            seen.append((name, is_input, value.detach().flatten()[::stride].clone()))

    for name, module in trial.model.named_modules():
        module.register_forward_pre_hook(functools.partial(keep, name, True))
        module.register_forward_hook(functools.partial(keep, name, False))
    private.reset()
    result = trial.run(iterations=1)[0]
    values = snapshot.take(((str(i), each[2]) for i, each in enumerate(seen)), bench.device)
    return result, [(name, is_input, values[str(i)]) for i, (name, is_input, _) in enumerate(seen)]


def _departs(job: dict[str, Any], reference: Any, eager: Any, compiled: Any) -> bool:
    if reference.shape != compiled.shape or not reference.numel():
        return bool(reference.shape != compiled.shape)
    row, sensitivity = figures.errors(reference, eager, compiled), job["sensitivity"]
    base = max(row["eager_rmse"], sensitivity["floor"] * row["reference_rms"])
    # A large error is traced from where it gets large, so that noise on the way is not blamed.
    factor = max(2 * sensitivity["large_factor"], job["symptom"]["ratio"] ** 0.25)
    return bool(base < torch.inf and not row["compiled_rmse"] <= factor * base)


def _first_in_forward(job: dict[str, Any], *sightings: list[Sighting]) -> str | None:
    for seen in zip(*sightings, strict=False):
        name, is_input, _ = seen[0]
        if _departs(job, *(value for _, _, value in seen)):
            # A wrong input was made by the enclosing module's own code.
            return str(name.rpartition(".")[0] if is_input else name)
    return None


def _first_in_backward(job: dict[str, Any], order: list[str], *results: Snapshot) -> str | None:
    gradients: dict[str, list[str]] = {}
    for name in results[0]:
        if name.endswith(".grad"):
            gradients.setdefault(name.removesuffix(".grad").rpartition(".")[0], []).append(name)
    for module in reversed(dict.fromkeys(order)):
        for name in gradients.get(module, ()):
            if _departs(job, *(result[name] for result in results)):
                return module
    return None
