"""Two eager runs, which must agree before a compiled run can be compared with either."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from ...wire.events import EagerDiffers
from ...wire.paths import PATHS
from ...wire.sources import source_of
from .. import environment
from ..copies import snapshot
from ..copies.memory import Layout
from ..event_log import Stop, some
from ..hooks import same_draws, torch_internals
from ..runs import figures, wiring
from ..runs.prepared import PreparedCase
from ..runs.trial import Call
from . import side_effects


def run_first(case: PreparedCase) -> None:
    with case.events.step("first_eager_run"):
        trial = case.trial("eager")
        case.eager = trial.run()
        if case.subject.is_as_made and case.recipe.via == "compile" and not case.recipe.fullgraph:
            case.follows_numpy = same_draws.follow_numpy(case.recipe.seed)
        case.has_own_compile, case.foreign_weights = trial.has_own_compile, trial.foreign_weights
        case.eager_layout, case.called_model = trial.layout, trial.model.cpu()
        case.eager_changed = trial.effects.changed
        case.updates_twice = trial.effects.has_undone_a_repeat
        is_reentrant = trial.effects.has_reentrant_checkpoint
        case.subject = replace(case.subject, has_reentrant_checkpoint=is_reentrant)
        del trial
        side_effects.leave_out_unrepeatable(case)
        _decide_what_to_compile(case)
        if case.ranks:
            # If the ranks cannot run it even so, that is not the compiler's doing.
            case.ranks.trial(case, "eager").run()
            case.eager_layout = Layout(hiding=case.eager_layout.hiding)
        if case.judged(case.eager[-1]).keys() <= case.initial.keys() and not case.compare(
            case.eager
        ):
            raise ValueError("the model returns nothing and changes nothing, so nothing is checked")
    case.repeats = not snapshot.differing(case.eager[0], case.eager[-1])


def run_second(case: PreparedCase) -> None:
    case.first_eager_hash = snapshot.digest(case.eager[0])
    with case.events.step("second_eager_run"):
        call = Call(case.subject.inputs) if case.repeats else None
        first, second = case.judged(case.eager[-1]), case.judged(case.trial("eager").run(call)[-1])
    tolerance = 0.0 if environment.eager_is_exact(case.recipe) else case.recipe.tolerance
    differing = [
        name
        for name in snapshot.differing(first, second)
        if _distance(first.get(name), second.get(name)) > tolerance
    ]
    error = f"Two eager runs differ in {some(differing)}." if differing else None
    if not (error or case.recipe.sensitivity.nan_is_equal or source_of(case.recipe.model).is_users):
        with_nan = [name for name, leaf in first.items() if _has_new_nan(leaf, name, case)]
        error = f"Eager gives NaN in {some(with_nan)}." if with_nan else None
    if error:
        case.eager_differs = True
        case.events.send(EagerDiffers(error, stops=not case.recipe.eager_may_differ))
        if not case.recipe.eager_may_differ:
            raise Stop


def _decide_what_to_compile(case: PreparedCase) -> None:
    if case.subject.compile or not PATHS[case.recipe.via].keeps_modules:
        return
    # A step that goes round the owner's compile must not be given ours in its place.
    is_bypassed = case.subject.step and torch_internals.compile_settings_in(case.subject.model)
    if case.has_own_compile or is_bypassed:
        case.subject = replace(case.subject, compile=lambda already_compiled: already_compiled)
    elif case.subject.step:
        trial = case.trial("eager")
        called = wiring.outermost_modules(trial.model, trial.run)
        case.subject = replace(case.subject, stepped_modules=called)


def _distance(one: Any, other: Any) -> float:
    close_at = figures.describe("", None, one, other).close_at
    return math.inf if close_at is None else close_at


def _has_new_nan(leaf: Any, name: str, case: PreparedCase) -> bool:
    return snapshot.has_nan(leaf) and not snapshot.identical(leaf, case.initial.get(name))
