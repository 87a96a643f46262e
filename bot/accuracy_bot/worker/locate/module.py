"""Finds where an error arises: in which part of the compiler, and in which module."""

from __future__ import annotations

import functools
import tempfile
from typing import Any

import torch
from torch import nn

from ...wire import policy
from ...wire.events import Bisection, ModuleSearch
from ...wire.figures import OTHER_SIZES, split_call
from ...wire.jobs import Bisect, FindModule, FindOperator
from .. import protocol
from ..checks import deviation, symptom
from ..checks.further_calls import FurtherCalls
from ..copies import snapshot
from ..copies.functions import as_given
from ..copies.snapshot import Snapshot
from ..event_log import EventLog, machine_fault
from ..hooks import torch_internals
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, Role

# Of a larger activation only a regular sample is kept, to bound the memory.
MAX_ELEMENTS = 2**18
# The module's name, whether the value is its input, and the value.
Sighting = tuple[str, bool, torch.Tensor]


def bisect(job: Bisect, events: EventLog) -> None:
    case = protocol.prepare(job.recipe, events)

    def passes() -> bool:
        try:
            return not symptom.look_for(job.symptom, case)[0]
        except Exception as error:
            if machine_fault(error):
                raise
            return False

    with tempfile.TemporaryDirectory() as folder:
        # A rewrite is over before any operator is lowered.
        only = "_passes" if job.symptom.link else ""
        events.send(Bisection(*torch_internals.bisect(job.recipe.backend, passes, folder, only)))


def find_module(job: FindModule, events: EventLog) -> None:
    case = protocol.prepare(job.recipe, events)
    roles: tuple[Role, ...] = ("exact" if case.exact_runs else "eager", "eager", "compiled")
    inputs = case.subject.inputs
    if job.symptom.call in OTHER_SIZES:
        inputs = FurtherCalls(case, case.trial("eager")).inputs_at(job.symptom.call) or inputs
    call = Call(inputs, random_loss=job.symptom.call == "other_values")
    results, sightings = zip(*(_instrumented_run(case, role, call) for role in roles), strict=True)
    # Keeping each module's output changes what gets fused, which may remove the error.
    if not _shows_symptom(job, *results):
        events.send(ModuleSearch(reproduced=False))
        return
    module, in_backward = _first_in_forward(job, *sightings), False
    if module is None:
        order = [name for name, _, _ in sightings[0]]
        module, in_backward = _first_in_backward(job, order, *results), True
    if module is not None:
        parts = [part for part in module.split(".") if part != "_orig_mod"]
        module = ".".join(parts) or _name_of(case.subject.model)
    events.send(ModuleSearch(True, module, in_backward))


def _name_of(model: nn.Module) -> str:
    given = as_given(getattr(model, "_orig_mod", model))
    return str(getattr(given, "__name__", type(given).__name__))


def _shows_symptom(job: FindModule, *results: Snapshot) -> bool:
    name, tolerance = job.symptom.tensor or "", job.recipe.tolerance
    exact, eager, compiled = (each.get(name) for each in results)
    found = deviation.measure(name, exact, eager, compiled, tolerance).figures
    return symptom.is_shown(job.symptom, found, tolerance)


def _instrumented_run(
    case: PreparedCase, role: Role, call: Call
) -> tuple[Snapshot, list[Sighting]]:
    trial = case.trial(role)
    seen: list[Sighting] = []

    def keep(name: str, is_input: bool, _module: nn.Module, *values: Any) -> None:
        value = values[-1]
        value = value[0] if isinstance(value, (tuple, list)) and value else value
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            stride = (value.numel() // MAX_ELEMENTS) | 1
            seen.append((name, is_input, value.detach().flatten()[::stride].clone()))

    for name, module in trial.model.named_modules():
        module.register_forward_pre_hook(functools.partial(keep, name, True))
        module.register_forward_hook(functools.partial(keep, name, False))
    torch_internals.reset()
    result = trial.run(call)[0]
    values = snapshot.take(((str(i), each[2]) for i, each in enumerate(seen)), case.device)
    return result, [(name, is_input, values[str(i)]) for i, (name, is_input, _) in enumerate(seen)]


def departs(job: FindModule | FindOperator, reference: Any, eager: Any, compiled: Any) -> bool:
    found = deviation.measure("", reference, eager, compiled, job.recipe.tolerance).figures
    if found.mismatch or found.misplaced or found.differing:
        return True
    limits = job.recipe.sensitivity
    # A large error is traced from where it gets large, so that noise on the way is not blamed.
    least = policy.MODULE_MARGIN * limits.precision.raised_if_large
    allowed = limits.base(found) * max(least, job.symptom.ratio**policy.MODULE_RATIO_POWER)
    return bool(allowed < torch.inf and not (found.compiled_rmse or 0) <= allowed)


def _first_in_forward(job: FindModule, *sightings: list[Sighting]) -> str | None:
    for seen in zip(*sightings, strict=False):
        name, is_input, _ = seen[0]
        if departs(job, *(value for _, _, value in seen)):
            # A wrong input was made by the enclosing module's own code.
            return str(name.rpartition(".")[0] if is_input else name)
    return None


def _first_in_backward(job: FindModule, order: list[str], *results: Snapshot) -> str | None:
    gradients: dict[str, list[str]] = {}
    for name in results[0]:
        if (plain := split_call(name)[0]).endswith(".grad"):
            gradients.setdefault(plain.removesuffix(".grad").rpartition(".")[0], []).append(name)
    for module in reversed(dict.fromkeys(order)):
        for name in gradients.get(module, ()):
            if departs(job, *(result[name] for result in results)):
                return module
    return None
