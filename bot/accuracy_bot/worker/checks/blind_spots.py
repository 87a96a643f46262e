"""Reasons why a pass would mean nothing."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from ...wire.events import BlindSpot
from ...wire.figures import split_call
from ..event_log import dynamos_words, some
from ..hooks import torch_internals
from ..hooks.dynamo_hooks import Coverage
from ..runs.prepared import PreparedCase


def left_out(case: PreparedCase, unvaried: list[str], uncompared: list[str]) -> Iterator[str]:
    """What a pass does not cover."""
    if case.ranks:
        how = "with the batch shared out" if case.subject.parts > 1 else "with dropout off"
        yield (
            f"It ran on {case.recipe.ranks} ranks, {how}. Python state, and the memory that "
            "outputs share, were not compared."
        )
    if unvaried:
        yield f"No other value was tried for {some(unvaried)}."
    if uncompared:
        yield (
            f"Rounding gave {some(uncompared)} another size or value than in eager, on some call. "
            "There only the stages of the compile were checked."
        )
    if case.needs.draws and torch_internals.draws_as_eager():
        yield (
            "Random numbers were drawn as eager draws them for a contiguous tensor, so Inductor's "
            "own generator was not checked."
        )
    if case.follows_numpy:
        yield (
            "NumPy's random numbers were drawn outside the graph, as in eager. Dynamo would "
            "otherwise draw others, from torch."
        )
    if case.updates_twice:
        yield (
            "Eager's checkpoint updates buffers a second time when it recomputes, and a compiled "
            "one does not. They were compared after one update."
        )
    if unwatched := sorted(case.subject.unwatched):
        yield f"The tensors in {some(unwatched)} were not compared, since eager varies them too."


def find(case: PreparedCase, names: list[str], coverage: Coverage | None) -> Iterator[BlindSpot]:
    """`names` are the values that were compared."""
    if coverage:
        if coverage.suppressed:
            yield BlindSpot("suppressed_error", some(coverage.suppressed))
        if coverage.past_limit:
            yield BlindSpot("recompile_limit", some(coverage.past_limit))
        if not coverage.operators:
            yield BlindSpot("not_compiled", dynamos_words(coverage.reason))
    if case.eager_layout.hiding:
        yield BlindSpot("hidden_tensor", some(list(case.eager_layout.hiding)))
    if case.foreign_weights:
        yield BlindSpot("foreign_weights")
    eager = case.eager[-1]
    tensors = {name: eager[name] for name in names if isinstance(eager.get(name), torch.Tensor)}
    if case.recipe.training:
        results = [
            each
            for name, each in tensors.items()
            if split_call(name)[0] == "loss" or ".grad" in name
        ]
    else:
        results = [each for name, each in tensors.items() if name.startswith("output")]
    # Integers that come from NaN, such as its argmax, say nothing either.
    floats = [each for each in results if each.is_floating_point() and each.numel()]
    results = floats or results or list(tensors.values())
    if results and all(each.isnan().all() for each in results):
        yield BlindSpot("no_values")
    elif case.recipe.optimizer and any(
        initial.isfinite().all() and not eager[name].isfinite().all()
        for name, initial in case.subject.model.named_parameters()
        if name in eager
    ):
        yield BlindSpot("optimizer_diverges")
