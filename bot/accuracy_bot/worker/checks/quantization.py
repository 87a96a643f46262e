"""Measures what quantising costs, apart from what compiling does. Neither figure is judged."""

from __future__ import annotations

import math
import traceback
from dataclasses import replace

import torch

from ...wire.events import Quantization
from ..copies.snapshot import Snapshot
from ..runs import figures, quantized
from ..runs.prepared import PreparedCase
from ..runs.trial import Trial

UNUSED = (
    "Quantising changed no output, so this case says nothing about quantised kernels. "
    "Give inputs on which the model's Linear layers run."
)


def measure_loss(case: PreparedCase) -> None:
    if (original := case.subject.unquantized) is None:
        return
    case.subject = replace(case.subject, unquantized=None)
    layers = quantized.linear_layers(case.subject.model)
    loss = None
    try:
        subject = replace(case.subject, model=original)
        exact = Trial(subject, case.recipe, "exact", case.needs).run(case.main_call)
        loss = _distance(exact[-1], case.eager[-1])
        plain = Trial(subject, case.recipe, "eager").run(case.main_call)
        case.warnings += (UNUSED,) * (_distance(plain[-1], case.eager[-1]) == 0)
    except Exception:
        traceback.print_exc()
    changed = sum(quantized.is_quantized(each.weight) for each in layers)
    case.quantization = Quantization(changed, len(layers), loss)


def with_compiled(case: PreparedCase, compiled: Snapshot) -> Quantization | None:
    if case.quantization is None:
        return None
    return replace(case.quantization, compiled_to_eager=_distance(case.eager[-1], compiled))


def _distance(expected: Snapshot, found: Snapshot) -> float | None:
    """The largest of any output, as a share of that output's size."""
    shares = [
        figures.rms(value.double() - other.double()) / size
        for name, value in expected.items()
        if name.startswith("output") and torch.is_tensor(value) and value.is_floating_point()
        if isinstance(other := found.get(name), torch.Tensor) and other.shape == value.shape
        if (size := figures.rms(value.double()))
    ]
    return max(filter(math.isfinite, shares), default=None)
