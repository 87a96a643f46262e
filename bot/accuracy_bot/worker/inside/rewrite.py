"""Whether Inductor's final graphs are the same mathematics as the graph that Dynamo gave it.

Both are followed in float64, forward and backward, where a sound rewrite leaves about 1e-15.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from torch import fx

from ...wire import policy
from ...wire.links import Departure, LinkFigures
from ..copies import snapshot
from ..hooks import inductor_hooks, torch_internals
from ..hooks.dynamo_hooks import GraphRun
from ..hooks.final_graph import FinalGraph
from ..hooks.inductor_hooks import Inductor
from . import departure, wide
from .chance import Chance, check_origin
from .place import name_of
from .replay import named_inputs, replay
from .twins import CannotFollow, Twins

# These only say how to compile or what to save, and their first argument is the graph.
_TRANSPARENT = ("tag_activation_checkpoint", "wrap_activation_checkpoint", "wrap")
# These call their graphs as eager would, so each operator in them is seen.
_IN_PYTHON = ("autograd_function_apply", "register_hook")
Note = Callable[[fx.Node, Any], None]


@dataclass
class _Side:
    exact: dict[str, torch.Tensor]
    # How far each real value is from its twin.
    errors: dict[str, torch.Tensor]
    narrow: set[str]
    unit: float
    drawn: set[Any]
    has_constants: bool = False


def check(run: GraphRun, inductor: Inductor, device: torch.device) -> LinkFigures:
    if run.is_frozen:
        raise CannotFollow("freezing, which rounds the weights that it folds")
    sides = _Sides(run, inductor, device)
    before = sides.dynamos()
    after = sides.inductors(before.unit)
    if other := before.drawn ^ after.drawn:
        raise CannotFollow(f"the random numbers of {min(other)[0]}")
    gaps = _gaps(before, after)
    sizes = {name: _sizes(before.exact[name]) for name in gaps}
    allowed = {
        name: policy.CONSTANT_ERROR * each + policy.SHARE_OF_EAGERS_ERROR * before.errors[name]
        for name, each in sizes.items()
    }
    excesses = _excesses(gaps, allowed)
    if (at_first := _worst(excesses)) > 1:
        if run.draws_as_eager and any("bernoulli" in e for e in before.narrow ^ after.narrow):
            # One side held its draws against rounded odds. Made-up draws need no rounding.
            return check(replace(run, draws_as_eager=False), inductor, device)
        rounded = sides.dynamos(()), sides.inductors(before.unit, ())
        excesses = _beyond_unavoidable_roundings(allowed, sides, before, after, rounded)
        if before.narrow and at_first > policy.MAX_LINK_EXCESS >= _worst(excesses):
            repeated = _excesses(_gaps(before, sides.dynamos()), allowed)
            if _worst(repeated) > policy.MAX_LINK_EXCESS:
                raise CannotFollow("an operator whose results vary from call to call")
    ratios = (
        float(each[0] / max(before.errors[name][0], policy.CONSTANT_ERROR * sizes[name][0], 1e-30))
        for name, each in after.errors.items()
        if name in sizes and wide.is_inexact(before.exact[name])
    )
    excess = _worst(excesses)
    found = LinkFigures("rewrite", 1, 1, excess, rounding_ratio=max(ratios, default=0.0))
    if excess <= policy.MAX_LINK_EXCESS:
        return found
    # A wrong output makes its gradients wrong too, so it comes first.
    wrong = [name for name, each in excesses.items() if each > policy.MAX_LINK_EXCESS]
    first = wrong[0]
    if first.startswith("gradient") and sides.recomputes:
        moved = _excesses(_gaps(before, sides.dynamos(checkpoints_twice=True)), allowed)
        if _worst({k: v for k, v in moved.items() if "output" in k}) > policy.MAX_LINK_EXCESS:
            raise CannotFollow("a checkpoint that recomputes from a buffer that it has changed")
    error = median(float(gaps[name][0] / (sizes[name][0] + 1e-300)) for name in wrong)
    searches = [sides.search(before.unit, after.exact.get(first))]
    if before.has_constants:
        # One that was worked out ahead is rounded, and would be the first value that differs.
        searches.append(sides.search(before.unit, rounded[1].exact.get(first), ()))
    place = max(searches, key=departure.Search.matches).place()
    return replace(found, departures=(Departure(excess, error, place),))


def _beyond_unavoidable_roundings(
    allowed: dict[str, Any],
    sides: _Sides,
    before: _Side,
    after: _Side,
    rounded: tuple[_Side, _Side],
) -> dict[str, float]:
    """A constant that was worked out ahead is rounded, as is an operator that has no float64.

    So the sides may agree only once both round their constants. Those that the final graph still
    works out may be rounded in other places than Dynamo's.
    """
    one_sided = before.narrow ^ after.narrow
    live = _gaps(after, rounded[1])
    for name in live.keys() & before.exact.keys():
        # What moves both sides alike cannot part them.
        values: list[Any] = [side.exact.get(name) for side in (before, after, *rounded)]
        if all(wide.is_inexact(each) and each.shape == values[0].shape for each in values):
            live[name] = live[name].minimum(_sizes(values[0] - values[1] + values[3], values[2]))
    moved = [live]
    if one_sided:
        moved.append(_gaps(rounded[0], sides.dynamos(one_sided)))
        moved.append(_gaps(rounded[1], sides.inductors(before.unit, one_sided)))
    allowed = {name: each + sum(m.get(name, 0) for m in moved) for name, each in allowed.items()}
    found = [_excesses(_gaps(*pair), allowed) for pair in ((before, after), rounded)]
    return {name: min(each.get(name, 0) for each in found) for name in allowed}


class _Sides:
    def __init__(self, run: GraphRun, inductor: Inductor, device: torch.device) -> None:
        self._run, self._inductor, self._device = run, inductor, device
        # A checkpoint draws again in the backward pass, which only made-up numbers can follow.
        self.recomputes = any(
            "checkpoint" in name_of(each.target) for each in run.graph.graph.nodes
        )
        is_random = (self.recomputes or not run.draws_as_eager) and _may_draw(run, device)
        self._chance = Chance(device) if is_random else None
        given = snapshot.unwrapped(named_inputs(run.inputs).items())
        self._given = {name: each.detach() for name, each in given}

    def dynamos(
        self,
        rounds: Collection[str] | None = None,
        search: departure.Search | None = None,
        checkpoints_twice: bool = False,
    ) -> _Side:
        twins = Twins(self._device, rounds)
        twins.watch = search.note_right if search else None
        interpreter = _Interpreter(self._run.graph, search.note_call if search else None)
        interpreter.checkpoints_twice = checkpoints_twice
        return self._follow(interpreter.run, twins)

    def inductors(
        self, unit: float, rounds: Collection[str] | None = None, note: Any = None
    ) -> _Side:
        twins = Twins(self._device, rounds)
        # A cast to fewer bits than the model ever has is no rounding of the model's.
        twins.spared_unit, twins.decides_exactly = unit, True

        def interpret(final: FinalGraph, inputs: list[Any]) -> Any:
            def noted(node: fx.Node, value: Any) -> None:
                with torch_internals.unobserved():
                    note(node, torch_internals.map_tensors(twins.of, value), final.is_backward)

            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                interpreter = _Interpreter(final.graph, noted if note else None, self._chance)
                return interpreter.boxed_run(inputs)

        with self._inductor.running_with(interpret):
            return self._follow(self._run.compiled, twins)

    def search(
        self, unit: float, wrong: torch.Tensor | None, rounds: Collection[str] | None = None
    ) -> departure.Search:
        search = departure.Search(wide.widened(wrong))
        self.dynamos(rounds, search)
        self.inductors(unit, rounds, search.note_node)
        return search

    def _follow(self, function: Any, twins: Twins) -> _Side:
        side = _Side({}, {}, twins.narrow, 0.0, set())
        with contextlib.ExitStack() as stack:
            if self._chance:
                self._chance.drawn, twins.draw_alike = side.drawn, ("bernoulli", "bernoulli_")
                stack.enter_context(self._chance.deciding())
            values = replay(self._run, function, self._device, twins.following())
        side.unit, side.has_constants = twins.unit, twins.has_constants
        for name, real in snapshot.unwrapped(values.items()):
            exact, given = twins.of(real, only_to_read=True), self._given.get(name)
            if given is not None and exact.equal(given.to(exact)):
                # Most inputs are weights that stay as they were. They need no memory of their own.
                exact = real = given
            side.exact[name], side.errors[name] = exact, _sizes(real, exact).nan_to_num(0, 0)
        return side


class _Interpreter(fx.Interpreter):  # type: ignore[misc]
    def __init__(
        self, graph: fx.GraphModule, note: Note | None = None, chance: Chance | None = None
    ) -> None:
        super().__init__(graph)
        self._note, self._chance, self.extra_traceback = note, chance, False
        self.checkpoints_twice = False

    def run_node(self, node: fx.Node) -> Any:
        check_origin(node)
        value = super().run_node(node)
        if self._note and node.op != "output":
            self._note(node, value)
        return value

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(target, "__name__", "")
        if torch_internals.is_higher_order(target) and name in _TRANSPARENT:
            if self.checkpoints_twice and "checkpoint" in name:
                _Interpreter(args[0]).run(*args[1:])
            return _Interpreter(args[0]).run(*args[1:])
        if self._chance and name == "run_and_save_rng_state":
            return torch.empty(0, dtype=torch.uint8), args[0](*args[1:], **kwargs)
        if self._chance and name == "run_with_rng_state":
            with patch.object(self._chance, "is_repeating", True):
                return args[1](*args[2:], **kwargs)
        is_graph_of_its_own = torch_internals.is_higher_order(target) and name not in _IN_PYTHON
        if is_graph_of_its_own or inductor_hooks.is_lowering(target):
            raise CannotFollow(name)
        if "inductor_seed" in name and not self._chance:
            raise CannotFollow("Inductor's own random numbers")
        return target(*args, **kwargs)


def _may_draw(run: GraphRun, device: torch.device) -> bool:
    seen = []

    def note(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        seen.append(wide.is_random(operator, args, kwargs))
        return operator(*args, **kwargs)

    replay(run, _Interpreter(run.graph).run, device, torch_internals.around_operators(note))
    return any(seen)


def _gaps(one: _Side, other: _Side) -> dict[str, torch.Tensor]:
    # A gradient that is missing is zero.
    return {
        name: _sizes(other.exact.get(name, torch.zeros_like(value)), value)
        for name, value in one.exact.items()
        if value is not other.exact.get(name)
    }


def _excesses(gaps: dict[str, torch.Tensor], allowed: dict[str, Any]) -> dict[str, float]:
    return {
        name: float((each / (allowed[name] + 1e-30)).nan_to_num(0).max())
        for name, each in gaps.items()
        if name in allowed
    }


def _worst(excesses: dict[str, float]) -> float:
    return max(excesses.values(), default=0.0)


def _sizes(value: torch.Tensor, origin: torch.Tensor | None = None) -> torch.Tensor:
    """The RMS and the largest of its distances from `origin`, where that is an ordinary number."""
    if origin is not None and value.shape != origin.shape:
        return torch.full((2,), math.inf, dtype=torch.float64)
    if value is origin or not value.numel():
        return torch.zeros(2, dtype=torch.float64)
    value = wide.widened(value) if wide.is_inexact(value) else value.double()
    origin = origin if origin is None else origin.to(value.dtype)
    distance = (value if origin is None else value - origin).abs().nan_to_num(math.inf, math.inf)
    distance = distance.where((value if origin is None else origin).abs() < policy.HUGE_VALUE, 0)
    return torch.stack([distance.square().mean().sqrt(), distance.max()]).cpu()
