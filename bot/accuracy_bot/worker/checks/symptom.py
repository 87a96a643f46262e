"""Whether a failure that was measured earlier is still there."""

from __future__ import annotations

from ...wire.figures import CallName, Figures
from ...wire.jobs import Symptom
from ...wire.links import Link
from ..copies import memory
from ..inside.compile import Compile
from ..runs import figures
from ..runs.prepared import PreparedCase
from .close_look import CloseLook
from .further_calls import FurtherCalls


def look_for(symptom: Symptom, case: PreparedCase) -> tuple[bool, str]:
    """Compile and run the case: whether the symptom shows, and what was seen. A crash raises."""
    if symptom.link:
        return _look_inside(symptom.link, symptom.call, case)
    trial, name = case.trial("compiled"), symptom.tensor
    compiled = trial.run()
    if symptom.aliasing:
        aliases = memory.changed_aliases(case.eager_layout, trial.layout, case.recipe)
        seen = [
            f"{each.output} shares memory with {each.other} only "
            + ("in eager." if each.in_eager else "when compiled.")
            for each in aliases
        ]
        return bool(aliases), "\n".join(seen) or "The outputs share memory as eager's do."
    if symptom.side_effect:
        calls = FurtherCalls(case, trial)
        calls.named("other_values")
        seen = [f"{each.name}: {each.kind} when compiled." for each in calls.side_effects()]
        return bool(seen), "\n".join(seen) or "The calls have eager's side effects."
    found = None
    if symptom.call:
        look = CloseLook(case, trial)
        for call in dict.fromkeys([look.main_call, symptom.call]):
            found = look.examine_call(call, compiled).get(name or "", Figures("", close_at=0.0))
    elif name:
        sides = (case.reference or [{}], case.eager, compiled)
        found = figures.describe(name, *(side[-1].get(name) for side in sides))
    if name is None or found is None:
        return False, "The compiled model ran."
    return is_shown(symptom, found, case.recipe.tolerance), f"{name}: {_in_words(found)}"


def _look_inside(link: Link, call: CallName | None, case: PreparedCase) -> tuple[bool, str]:
    inside = case.ranks or Compile(case.device)
    with inside.watching():
        trial = case.trial("compiled")
        compiled = trial.run()
        look = CloseLook(case, trial)
        if call or link == "capture":
            for name in dict.fromkeys([look.main_call, call or look.main_call]):
                look.examine_call(name, compiled)
        found = look.links_on(call or look.main_call, inside, (link,))
    seen = [
        (each.seen or f"A result is off by {100 * each.error:.3g}%")
        + (f", because of {each.place.operator}" if each.place.operator else "")
        + (f", at {each.place.source}." if each.place.source else ".")
        for figures in found
        for each in figures.departures
    ]
    return bool(seen), "\n".join(seen) or f"The {link} link holds."


def is_shown(symptom: Symptom, found: Figures, tolerance: float) -> bool:
    if found.mismatch is not None or found.misplaced or found.differing:
        return True
    if symptom.max_rmse is not None and found.compiled_rmse is not None:
        return not found.compiled_rmse <= symptom.max_rmse
    return found.close_at is not None and not found.close_at <= tolerance


def _in_words(found: Figures) -> str:
    if found.misplaced or found.differing:
        kind = " as to NaN, inf or a mask" if found.misplaced else ""
        return f"{found.misplaced or found.differing} elements differ from eager's{kind}"
    if found.compiled_rmse is not None:
        return f"compiled RMSE {found.compiled_rmse:.4g}, eager RMSE {found.eager_rmse:.4g}"
    return found.mismatch or f"differs from eager by up to {found.max_abs_diff or 0:.4g}"
