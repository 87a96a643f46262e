"""Whether the compiled calls change what eager's change, and nothing that eager's leave alone.

Code may skip a side effect when it is compiled, or fill a cache that all copies share. So a change
is expected only if another eager run makes it too, on being told that it is compiled.
"""

from __future__ import annotations

from dataclasses import replace

from ...wire.events import SideEffect
from ..copies import snapshot, state
from ..copies.snapshot import Snapshot
from ..hooks import torch_internals
from ..runs.prepared import PreparedCase
from ..runs.trial import Call

MAX_OF_A_KIND = 5


def leave_out_unrepeatable(case: PreparedCase) -> None:
    """Of the tensors in attributes, those whose values say nothing about a compiler."""
    held = [_attributes(each) for each in case.eager]
    if not any(held):
        return
    again, _ = _as_if_compiled(case)
    differing = (
        snapshot.differing(first, _attributes(second))
        for first, second in zip(held, again, strict=False)
    )
    unwatched = frozenset(state.root_of(name) for names in differing for name in names)
    case.subject = replace(case.subject, unwatched=unwatched)
    for taken in case.eager:
        for name in _attributes(taken):
            if state.root_of(name) in unwatched:
                del taken[name]


def lost(case: PreparedCase, changed: list[set[str]]) -> list[SideEffect]:
    """`changed` is what each of the protocol's compiled iterations changed."""
    missing = [eager - ours for eager, ours in zip(case.eager_changed, changed, strict=False)]
    if not any(missing):
        return []
    _, again = _as_if_compiled(case)
    names = {name for one, other in zip(missing, again, strict=False) for name in one & other}
    return [SideEffect("lost", name) for name in sorted(names)[:MAX_OF_A_KIND]]


def overwritten(case: PreparedCase, names: set[str], calls: list[Call]) -> list[SideEffect]:
    """Of the `names` that the protocol and then `calls` overwrote, those that eager leaves."""
    if not names:
        return []
    trial = case.trial("eager")
    trial.run()
    for call in calls:
        trial.restore()
        trial.run(call)
    only_compiled = sorted(names - trial.effects.overwritten)
    return [SideEffect("overwritten", name) for name in only_compiled[:MAX_OF_A_KIND]]


def _as_if_compiled(case: PreparedCase) -> tuple[list[Snapshot], list[set[str]]]:
    trial = case.trial("eager")
    try:
        with torch_internals.as_if_compiling():
            return trial.run(), trial.effects.changed
    except Exception:
        trial = case.trial("eager")
        return trial.run(), trial.effects.changed


def _attributes(taken: Snapshot) -> Snapshot:
    return {name: each for name, each in taken.items() if name.startswith(state.PREFIX)}
