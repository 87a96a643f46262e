"""Measures how far rounding alone can move each value, with no compiler involved.

The model is run again with every input, weight and intermediate value disturbed by a random error
the size of one rounding, in the lowest precision that the value depends on in eager.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import nn

from ...wire import policy
from ..copies import copying
from ..copies.snapshot import Snapshot
from ..hooks import torch_internals
from ..runs import figures, quantized
from ..runs.figures import as_reals, is_masked
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, Role

# These move or pick values, set signs or give whole numbers, so no implementation rounds in them.
_EXACT = {
    *("clone", "cat", "_to_copy", "_unsafe_view", "relu", "threshold_backward", "lift_fresh"),
    *("sign", "floor", "ceil", "round", "trunc", "abs", "neg"),
    *("amax", "amin", "max", "min", "histc"),
}
# These are exact on whole numbers. Noise there would be a whole step once it is cast to an integer.
_KEEP_WHOLE = re.compile(
    r"(add|r?sub|mul|(cum)?sum|clamp.*|minimum|maximum|.*scatter.*|index.*|gather|where|masked_fill"
    r"|copy|fill|zero|stack|repeat|flip|roll|tri[lu]|constant_pad_nd)_?"
)
_SUMS = re.compile(r"(nan|cum)?(sum|prod)|mean|(var|std)(_mean)?|linalg_vector_norm|dot")
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}
_BATCH_NORM_GRADIENTS = {f"{name}_backward" for name in _BATCH_NORMS}
# Which of several equal values these pick is left to the implementation.
_PICKS = {"topk", "sort", "kthvalue", "median", "mode"}


def of_floats(
    case: PreparedCase,
    call: Call,
    elements: Mapping[str, torch.Tensor | None] | None = None,
    start: nn.Module | None = None,
    may_shift: bool = False,
) -> dict[str, float]:
    """The RMS movement of each tensor in `elements`, over those elements; by default, of all.

    One whose length rounding changes has no movement to measure. If other rows may have been
    picked, `may_shift` lets it be anything. Otherwise nothing in it is excused.
    """
    role: Role = "exact" if case.exact_runs else "eager"
    exact = case.trial(role, start, stepping=False).run(call)[-1]
    names = [n for n in elements or exact if isinstance(exact.get(n), torch.Tensor)]
    exact = {name: exact[name] for name in names}
    envelope = dict.fromkeys(names, 0.0)
    for (unit, group), sample in product(by_unit(case, names), range(policy.ENVELOPE_SAMPLES)):
        # In eager's own dtype, less than twice the unit would be rounded away.
        noise = Noise(case.device, unit * (1 if case.exact_runs else 2), sample)
        disturbed = disturbed_run(case, role, call, start, noise)
        for name in group:
            moved = _movement(exact[name], disturbed.get(name), (elements or {}).get(name))
            envelope[name] = max(envelope[name], moved)
        # Kept through the next run, it would raise the peak of memory.
        del disturbed
    return {k: 0.0 if math.isinf(v) and not may_shift else v for k, v in envelope.items()}


def by_unit(case: PreparedCase, names: Iterable[str]) -> list[tuple[float, list[str]]]:
    """A cast to fewer bits excuses only the values that depend on it."""
    groups, coarsest = defaultdict(list), max(case.units.values(), default=policy.FLOAT32.floor)
    for name in names:
        groups[case.units.get(name, coarsest)].append(name)
    return list(groups.items())


def _movement(exact: torch.Tensor, disturbed: Any, kept: torch.Tensor | None) -> float:
    if not isinstance(disturbed, torch.Tensor) or disturbed.shape != exact.shape:
        return math.inf
    before, after = as_reals(exact).double(), as_reals(disturbed).double()
    if kept is None or kept.shape != before.shape:
        kept = before.isfinite()
    # A few elements that rounding masks, or turns into NaN, must not excuse all the others.
    kept = kept & (is_masked(before) | ~is_masked(after))
    moved = (before - after).where(after.isfinite(), before)[kept]
    return figures.rms(moved) if len(moved) else 0.0


class Noise:
    def __init__(self, device: torch.device, unit: float, seed: int) -> None:
        self._device, self._unit = device, unit
        # Sums are taken in float32, unless the model is in float64.
        self._finer = min(1.0, abs(unit) / policy.FLOAT32.floor)
        self._generator = torch.Generator(device).manual_seed(seed)

    def around(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = torch_internals.operator_name(operator)
        given = [each for each in torch_internals.tensors_in(args) if _is_inexact(each)]
        if name in _PICKS and given and given[0].numel():
            return self._pick(operator, args, kwargs)
        is_sum = bool(given and _SUMS.fullmatch(name) and args[0] is given[0])
        may_be_exact = (not given or _KEEP_WHOLE.fullmatch(name)) and all(map(_is_whole, given))
        in_any_order = self._finer * _summation_error(operator, args, kwargs) if is_sum else 0.0
        if in_any_order > abs(self._unit) and not may_be_exact:
            # Where terms cancel, the error goes by their size and not by the result's.
            args = (args[0].clone(), *args[1:])
            self.disturb(args[0], in_any_order)
        result = operator(*args, **kwargs)
        if name in _BATCH_NORMS and args[5]:
            self._disturb_statistics(args, *result[:3])
        if name in _BATCH_NORM_GRADIENTS:
            self._disturb_gradient_sums(name, args, *result)
        if name not in _EXACT and torch_internals.writes_values(operator):
            for tensor in torch_internals.tensors_in(result):
                if not (may_be_exact and _is_whole(tensor)):
                    self.disturb(tensor, in_any_order)
        return result

    def _pick(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Only the places move. A k-th value stays one of those given, as a top-k mask needs."""
        result = operator(*args, **kwargs)
        if isinstance(result, tuple) and not kwargs.get("stable"):
            size = args[0].nan_to_num(0, 0, 0).abs().mean()
            moved = args[0] + self._uniform(args[0]) * size * self._unit
            return result[0], operator(moved, *args[1:], **kwargs)[1]
        return result

    def disturb(self, tensor: torch.Tensor, at_least: float = 0.0) -> None:
        on_device = tensor.device.type == self._device.type and tensor.layout == torch.strided
        if _is_inexact(tensor) and on_device and tensor.element_size() > 1:
            size = math.copysign(max(abs(self._unit), at_least), self._unit)
            tensor.mul_(self._uniform(tensor).mul_(size).add_(1))

    def _disturb_statistics(
        self, args: Any, output: torch.Tensor, mean: torch.Tensor, inverse_deviation: torch.Tensor
    ) -> None:
        """An error in a mean or variance moves a whole channel, and does not average out."""
        _, weight, _, *running = args[:5]
        error = self._finer * _error_over_a_channel(output)
        shift = self._uniform(mean) * error * (1 + (mean * inverse_deviation).abs())
        shift = shift if weight is None else shift * weight.detach()
        by_channel = (-1, *[1] * (output.dim() - 2))
        output.mul_((1 + self._uniform(mean) * error).view(by_channel)).add_(shift.view(by_channel))
        for statistic in torch_internals.tensors_in(running):
            self.disturb(statistic, error)

    def _disturb_gradient_sums(
        self, name: str, args: Any, of_input: torch.Tensor | None, *of_weights: torch.Tensor | None
    ) -> None:
        """The backward pass takes a channel's mean gradient away, and any earlier noise with it."""
        is_native = name.startswith("native")
        gradient, weight, inverse_deviation = args[0 if is_native else 1], args[2], args[6]
        error = self._finer * _error_over_a_channel(gradient) * policy.EQUAL_TERMS_FACTOR
        for total in torch_internals.tensors_in(of_weights):
            self.disturb(total, error)
        if of_input is not None and (not is_native or args[7]):
            mean = gradient.mean([0, *range(2, gradient.dim())]) * inverse_deviation
            shift = self._uniform(mean) * error * (mean if weight is None else mean * weight)
            of_input.add_(shift.view(-1, *[1] * (gradient.dim() - 2)))

    def on_input(self, tensor: torch.Tensor) -> torch.Tensor:
        if not _is_inexact(tensor) or _is_whole(tensor):
            return tensor
        moved = tensor.detach().to(self._device, copy=True)
        self.disturb(moved)
        return moved.requires_grad_(tensor.requires_grad)

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        real = like.real if like.is_complex() else like
        return torch.empty_like(real).uniform_(-1, 1, generator=self._generator)


def disturbed_run(
    case: PreparedCase, role: Role, call: Call, start: nn.Module | None, noise: Noise
) -> Snapshot:
    trial = case.trial(role, start, stepping=False)
    with torch.no_grad():
        for parameter in trial.model.parameters():
            noise.disturb(parameter)
    inputs = copying.map_inputs(noise.on_input, trial.cast(call.inputs))
    with torch_internals.around_operators(noise.around):
        return trial.run(replace(call, inputs=inputs))[-1]


def _summation_error(operator: Any, args: Any, kwargs: dict[str, Any]) -> float:
    """Of adding the terms one by one in float32, which is as valid as any other order."""
    terms = args[0]
    if torch_internals.operator_name(operator).startswith("cum"):
        count = terms.shape[args[1]] if terms.dim() else 1
    else:
        sums = torch_internals.tensors_in(operator(*args, **kwargs))[0]
        count = terms.numel() / max(1, sums.numel())
    return _error_of_adding(count)


def _error_over_a_channel(batch: torch.Tensor) -> float:
    return _error_of_adding(min(batch.numel() / max(1, batch.shape[1]), policy.BATCH_NORM_BLOCK))


def _error_of_adding(count: float) -> float:
    return policy.FLOAT32.floor * math.sqrt(count) / 2


def _is_inexact(tensor: torch.Tensor) -> bool:
    has_fractions = tensor.is_floating_point() or tensor.is_complex()
    return bool(has_fractions and not quantized.is_quantized(tensor))


def _is_whole(tensor: torch.Tensor) -> bool:
    """Masks, counts and positions are exact in every dtype."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided:
        return False
    most = policy.LARGEST_EXACT_WHOLE
    return tensor.element_size() > 1 and bool(((tensor % 1 == 0) & (tensor.abs() <= most)).all())
