"""Measures what PyTorch's rule cannot see, on a model that is already compiled.

Several calls are compared with a faithful float64 run. Only a value whose error is raised goes on
to further inputs, and only one that stays raised gets an envelope, so a clean run pays little.
"""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Collection, Iterator
from dataclasses import replace

from torch import nn

from ...wire import policy
from ...wire.events import SideEffect, Unfinished
from ...wire.figures import OTHER_SIZES, CallName, Figures
from ...wire.links import LINKS, OF_GRAPHS, Link, LinkFigures, all_hold, explain_flips, joined
from ...wire.sensitivity import might_fail
from ..copies import snapshot
from ..copies.snapshot import Snapshot
from ..event_log import describe, is_out_of_memory, machine_fault
from ..hooks import torch_internals
from ..inside.compile import Compile
from ..inside.graph import did_not_run
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, Trial, iterations_for
from . import capture, decisions, envelope, further_inputs, optimizer_step, other_inputs
from .examined import Examined, measure_values
from .further_calls import CompiledRaised, FurtherCalls, Refused


class CloseLook:
    def __init__(self, case: PreparedCase, compiled: Trial) -> None:
        self._case, self._recipe = case, case.recipe
        self.calls = FurtherCalls(case, compiled)
        self._examined: dict[CallName, Examined] = {}
        self.main_call: CallName = "first" if self._case.stepped else "judged"
        # What differs from eager where PyTorch's rule has no reference, as in a Python float.
        self._unreferenced: set[str] = set()
        self.unfinished: list[Unfinished] = []
        self.links: list[LinkFigures] = []
        self.side_effects: list[SideEffect] = []
        # The raised values that the ranks get about as wrong with no compiler.
        self.wrong_uncompiled: dict[str, None] = {}
        # The values to which rounding gave another form than eager's.
        self.uncompared: dict[str, None] = {}
        self.error: str | None = None
        self.error_call: CallName | None = None

    def examine_protocol(self, compiled: list[Snapshot], judged: Collection[Figures]) -> None:
        """After this, the protocol's snapshots are no longer needed."""
        self._unreferenced = {e.name for e in judged if e.compiled_rmse is None and e.close_at}
        names: list[CallName] = [self.main_call]
        if self._case.stepped:
            names += ["optimizer", "second"] if self._has_diverged(judged) else ["optimizer"]
        elif snapshot.differing(compiled[0], compiled[-1]):
            names.append("first")
        for name in names:
            with self._trying(name, name):
                self.examine_call(name, compiled)

    def examine_further_calls(self) -> None:
        for name in self.calls.names:
            with self._trying(name, name):
                self.examine_call(name, [])
        with self._trying("judged", self.main_call):
            self.side_effects = self.calls.side_effects()

    def examine_call(self, name: CallName, compiled: list[Snapshot]) -> dict[str, Figures]:
        case, inputs, start = self._case, self._case.subject.inputs, None
        call, exact = Call(inputs), case.exact or [{}]
        if name == "optimizer":
            found = {each.name: each for each in optimizer_step.compare(case, compiled)}
            self._examined[name] = Examined(None, found, {})
            return found
        if name == "first":
            sides = exact[0], case.eager[0], compiled[0]
        elif name == "judged":
            call, sides = case.main_call, (exact[-1], case.eager[-1], compiled[-1])
        elif name == "second":
            # From the compiled model's own weights, since a flipped sign has moved them.
            call = Call(inputs, 2, second_state=compiled[0])
            eager = case.trial("eager", stepping=False).run(call)[-1]
            sides = self._exact(call, None), eager, compiled[-1]
        else:
            start, made = self.calls.named(name)
            if made is None:
                return {}
            call, eager, result = made
            is_close = self._is_as_close_as_before(eager, result)
            sides = (
                {} if is_close else self._exact(call, start),
                eager,
                eager if is_close else result,
            )
        measured = measure_values(self._case, sides[1].keys() | sides[2].keys(), *sides)
        if name == "first" and not self._case.stepped:
            repeated = compiled[0].keys() - snapshot.differing(compiled[0], compiled[-1])
            measured = {key: each for key, each in measured.items() if key not in repeated}
        found = {key: self._case.with_role(each.figures) for key, each in measured.items()}
        raised = [key for key, each in found.items() if self._recipe.sensitivity.is_raised(each)]
        if case.ranks and raised:
            self._hold_against_ranks(name, call, {key: found[key] for key in raised}, *sides[:2])
        if name == "judged" and compiled[1:]:
            raised = [k for k in raised if not snapshot.identical(*(s.get(k) for s in compiled))]
        has_near_ties = any(each.decision for each in measured.values())
        has_near_ties |= decisions.differ_in_shape(*sides[:2])
        hashes = _hashes(sides[2], raised)
        self._examined[name] = Examined(call, found, measured, start, hashes, has_near_ties)
        return found

    def examine_links(self, inside: Compile) -> None:
        """Near-ties can hide a fault from outside, so a further call with any gets links too."""
        self.links = self.links_on(self.main_call, inside, LINKS)
        for name in self.calls.names if all_hold(self.links) else ():
            if name in self._examined and self._examined[name].has_near_ties:
                with self._trying(name, name):
                    # The graphs have been checked at each shape already.
                    links: tuple[Link, ...] = ("capture",) if name in OTHER_SIZES else LINKS
                    found = self.links + self.links_on(name, inside, links)
                    self.links = [joined([e for e in found if e.link == link]) for link in LINKS]

    def links_on(
        self, name: CallName, inside: Compile, links: Collection[Link]
    ) -> list[LinkFigures]:
        further = None if name == self.main_call else self._examined[name].call
        found = []
        if "capture" in links:
            try:
                main = self._examined[self.main_call]
                found.append(capture.check(self._case, self.calls, inside, main, further))
            except Exception as error:
                found.append(did_not_run("capture", error))
        if further and set(links) & set(OF_GRAPHS):
            inside.start_over()
            self.calls.repeat(further)
        found += inside.check_graphs(links)
        return [each.on_call(name) for each in found] if further else found

    def settle(self) -> None:
        """Try what is raised on further inputs, and hold what stays so against rounding."""
        for name, examined in self._examined.items():
            if examined.call is not None:
                with self._trying("envelope", name):
                    self._trace_decisions(name, examined, examined.call)
                with self._trying("further_inputs", name):
                    self._try_further_inputs(name, examined, examined.call)
                with self._trying("envelope", name):
                    self._hold_against_rounding(name, examined, examined.call)

    def figures(self, whole_main_call: bool) -> tuple[Figures, ...]:
        """Of each call, what stands out, and the highest ratio as a bound on the rest."""
        kept = []
        for name, examined in self._examined.items():
            found = examined.found.values()
            highest = max(found, key=self._recipe.sensitivity.ratio, default=None)
            is_whole = whole_main_call and name == self.main_call
            kept += [
                each._replace(call=name)
                for each in found
                if is_whole
                or each is highest
                or self._stands_out(each)
                or (name == self.main_call and self._has_no_other_figures(each.name))
            ]
        return tuple(kept)

    def _has_no_other_figures(self, name: str) -> bool:
        return name in self._unreferenced or not self._case.is_judged(name)

    def _stands_out(self, found: Figures) -> bool:
        if found.differing or found.misplaced or might_fail(found, self._recipe.tolerance):
            return True
        return self._recipe.sensitivity.is_raised(found._replace(least_ratio=None))

    def _has_diverged(self, judged: Collection[Figures]) -> bool:
        return any(
            might_fail(each, self._recipe.tolerance)
            or (
                each.name not in self._case.stepped
                and self._recipe.sensitivity.ratio(each) > policy.FAR_RATIO
            )
            for each in judged
        )

    def _is_as_close_as_before(self, eager: Snapshot, result: Snapshot) -> bool:
        """If so, the slow float64 run could raise no error."""
        main = self._examined[self.main_call]
        names = snapshot.differing(eager, result)
        if self._case.subject.loss is None and any(e.startswith("output") for e in eager):
            # Our own loss cancels under random weights, and all that it sums is compared.
            names = [each for each in names if each != "loss"]
        for name, (found, *_) in measure_values(self._case, names, {}, eager, result).items():
            before = main.found.get(name, Figures(name))
            if found.compiled_rmse is None or found.misplaced or not before.reference_rms:
                return False
            expected = main.expected_error(found, self._recipe.sensitivity)
            if found.compiled_rmse > policy.RAISED_RATIO * expected:
                return False
        return True

    def _exact(self, call: Call, start: nn.Module | None) -> Snapshot:
        if not self._case.exact_runs:
            return {}
        return self._case.trial("exact", start, stepping=False).run(call)[-1]

    def _try_further_inputs(self, name: CallName, examined: Examined, call: Call) -> None:
        recipe, found = self._recipe, examined.found
        doubts = {key: each for key, each in found.items() if self._is_worth_trying(name, each)}
        if name == self.main_call and any(map(self._is_mostly_error, doubts.values())):
            return
        for key in self._no_flips(name, examined, call):
            doubts.pop(key, None)
            found[key] = found[key]._replace(least_ratio=recipe.sensitivity.severity(found[key]))

        def measure(number: int) -> dict[str, Figures]:
            start = self.calls.twin
            inputs = other_inputs.nearby(call.inputs, number) if number else [call.inputs]
            made, eager, result = self.calls.make(call, inputs)
            eager, result = ({k: side[k] for k in doubts if k in side} for side in (eager, result))
            again = measure_values(self._case, doubts, self._exact(made, start), eager, result)
            examined.reshaped |= {key for key, each in again.items() if each.figures.mismatch}
            return {key: again[key].figures if key in again else Figures(key) for key in doubts}

        try:
            if name != "judged" and not all(map(self._could_be_luck, doubts.values())):
                for key, again in measure(0).items():
                    if further_inputs.belongs_to_the_call(doubts[key], again, recipe):
                        steady = recipe.sensitivity.severity(doubts[key])
                        found[key] = doubts.pop(key)._replace(least_ratio=steady)
            further_inputs.settle(doubts, measure, recipe)
        finally:
            found.update(doubts)

    def _hold_against_ranks(
        self, name: CallName, call: Call, raised: dict[str, Figures], *sides: Snapshot
    ) -> None:
        trial = self._case.ranks.trial(self._case, "eager")
        uncompiled = trial.run(None if name == "judged" else call)[-1]
        severity = self._recipe.sensitivity.severity
        for key, each in measure_values(self._case, raised, sides[0], sides[1], uncompiled).items():
            if severity(each.figures) * policy.WORSE_FACTOR >= severity(raised[key]):
                self.wrong_uncompiled[key] = None

    def _no_flips(self, name: CallName, examined: Examined, call: Call) -> list[str]:
        """The raised gradients that a repeat gets right, from the very same forward pass."""
        limits, found = self._recipe.sensitivity, examined.found
        lucky = [
            key
            for key, each in found.items()
            if key in examined.hashes and self._could_be_luck(each)
            if each.role == "gradient" or limits.severity(each) >= limits.precision.bug_excess
        ]
        if not lucky:
            return []
        call = self._as_it_was(name, call)
        result = self.calls.repeat(call)
        hashes = _hashes(result, lucky)
        changed = [key for key in lucky if hashes[key] != examined.hashes[key]]
        if not changed or hashes[""] != examined.hashes[""]:
            return []
        start, eager = self.calls.follow()
        again = measure_values(self._case, changed, self._exact(call, start), eager, result)
        return [key for key, each in again.items() if not limits.is_raised(each.figures)]

    def _as_it_was(self, name: CallName, call: Call) -> Call:
        """One iteration has errors of the judged one's size, but other draws and other flips."""
        if name == "judged" and not self._case.repeats:
            return replace(call, iterations=iterations_for(self._case.subject))
        return call

    def _could_be_luck(self, found: Figures) -> bool:
        return further_inputs.could_be_luck(found, self._recipe)

    @property
    def _links_explain_flips(self) -> bool:
        """They run the generated code itself, which leaves a CUDA graph's replay unchecked."""
        return explain_flips(self.links) and not torch_internals.has_cuda_graphs(self._case.device)

    def _is_worth_trying(self, name: CallName, found: Figures) -> bool:
        if not self._recipe.sensitivity.is_raised(found):
            return False
        if self._links_explain_flips and self._could_be_luck(found):
            return False
        if name == self.main_call:
            return True
        if self._recipe.sensitivity.severity(found) <= policy.RAISED_RATIO:
            return False
        if name in OTHER_SIZES:
            return True
        # A small error is left to the main call, unless the mean made this gradient mere noise.
        usual = self._examined[self.main_call].found.get(found.name, found)
        was_noise = _noisiness(usual) > policy.NOISIER_FACTOR * _noisiness(found)
        return was_noise or not self._could_be_luck(found)

    def _is_mostly_error(self, found: Figures) -> bool:
        """Such a tensor leaves no doubt to settle."""
        is_most = self._recipe.sensitivity.is_mostly_error(found)
        return is_most and might_fail(found, self._recipe.tolerance)

    def _trace_decisions(self, name: CallName, examined: Examined, call: Call) -> None:
        """Another form or mask leaves too little to compare from outside, so it needs the links."""
        found, is_shown = examined.found, all_hold(self.links)
        traced = {
            key: each.decision
            for key, each in examined.measured.items()
            if each.decision and (is_shown or found[key].differing)
        }
        if traced:
            decisions.trace(self._case, self._as_it_was(name, call), traced, examined.start)
        for key, each in traced.items():
            found[key] = each.noted_in(found[key])
            if found[key].mismatch and found[key].is_decided_by_rounding:
                self.uncompared[key] = None

    def _hold_against_rounding(self, name: CallName, examined: Examined, call: Call) -> None:
        case, found, limits = self._case, examined.found, self._recipe.sensitivity
        floats = {
            key: examined.measured[key].elements
            for key, each in found.items()
            if limits.steady_ratio(each) > policy.RAISED_RATIO
            and each.compiled_rmse
            and (each.least_ratio is not None or not self._could_be_luck(each))
        }
        if floats:
            shifted = examined.reshaped if all_hold(self.links) else ()
            moves = envelope.of_floats(case, call, floats, examined.start, shifted)
            for key, moved in moves.items():
                found[key] = found[key]._replace(envelope=moved)

    @contextlib.contextmanager
    def _trying(self, check: str, call: CallName) -> Iterator[None]:
        """A check that cannot finish says so, and never changes PyTorch's status."""
        try:
            yield
        except CompiledRaised as error:
            traceback.print_exc()
            if self.error is None:
                self.error, self.error_call = str(error), call if call in OTHER_SIZES else None
        except Exception as error:
            traceback.print_exc()
            self.unfinished.append(
                Unfinished(
                    check,
                    str(error) if isinstance(error, Refused) else describe(error),
                    is_out_of_memory(error),
                    machine_fault(error),
                    call,
                    isinstance(error, Refused),
                )
            )


def _hashes(taken: Snapshot, names: Collection[str]) -> dict[str, str]:
    if not names:
        return {}
    forward = {key: each for key, each in taken.items() if key.startswith(("output", "loss"))}
    hashes = {name: snapshot.digest({"": taken.get(name)}) for name in names}
    return hashes | {"": snapshot.digest(forward)}


def _noisiness(found: Figures) -> float:
    """Eager's own error, as a share of the value."""
    return (found.eager_rmse or 0) / found.reference_rms if found.reference_rms else float("inf")
