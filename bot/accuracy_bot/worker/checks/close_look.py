"""Measures what PyTorch's rule cannot see, on a model that is already compiled.

Several calls are compared with a faithful float64 run. Only a value whose error is raised goes on
to further inputs, and only one that stays raised gets an envelope, so a clean run pays little.
"""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Collection, Iterator

from torch import nn

from ...wire import policy
from ...wire.events import SideEffect, Unfinished
from ...wire.figures import OTHER_SIZES, CallName, Figures
from ...wire.links import LINKS, OF_GRAPHS, Link, LinkFigures, all_hold, joined
from ...wire.sensitivity import could_be_a_flip, might_fail
from ..copies import snapshot
from ..copies.snapshot import Snapshot
from ..event_log import describe, is_out_of_memory, machine_fault
from ..inside.compile import Compile
from ..inside.graph import did_not_run
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, Trial
from . import capture, decisions, kinks, optimizer_step
from .examined import Examined, Repeat, exact_run, hashes_of, measure_values
from .further_calls import CompiledRaised, FurtherCalls, Made, Refused
from .settling import Settling


class CloseLook:
    def __init__(self, case: PreparedCase, compiled: Trial) -> None:
        self._case, self._recipe = case, case.recipe
        self.calls = FurtherCalls(case, compiled)
        self._examined: dict[CallName, Examined] = {}
        self.main_call = case.main_call_name
        # The further calls that need no float64 run, provided that the links explain flips.
        self._put_off: dict[CallName, Call] = {}
        # What differs from eager where PyTorch's rule has no reference, as in a Python float.
        self._unreferenced: set[str] = set()
        self.unfinished: list[Unfinished] = []
        self.links: list[LinkFigures] = []
        self.side_effects: list[SideEffect] = []
        # The raised values that the ranks get about as wrong with no compiler.
        self.wrong_uncompiled: dict[str, None] = {}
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

    def examine_further_calls(self, has_links: bool) -> None:
        for name in self.calls.names:
            with self._trying(name, name):
                self._examine_further(name, *self.calls.named(name), has_links)
        with self._trying("judged", self.main_call):
            self.side_effects = self.calls.side_effects()

    def examine_call(self, name: CallName, compiled: list[Snapshot]) -> dict[str, Figures]:
        case, inputs = self._case, self._case.subject.inputs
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
            sides = exact_run(case, call, None), eager, compiled[-1]
        else:
            return self._examine_further(name, *self.calls.named(name))
        return self._examine(name, call, sides, compiled)

    def _examine_further(
        self, name: CallName, start: nn.Module | None, made: Made | None, may_wait: bool = False
    ) -> dict[str, Figures]:
        if made is None:
            return {}
        call, eager, result = made
        far, repeat = self._further_off_than_before(eager, result), None
        may_wait &= all(each.role == "gradient" and could_be_a_flip(each) for each in far)
        if far and may_wait and kinks.could_flip(self._case):
            if snapshot.differing(result, again := self.calls.repeat(call)):
                repeat = Repeat(again, self.calls.follow())
            else:
                self._put_off[name], far = call, []
            del again
        sides = (exact_run(self._case, call, start), eager, result) if far else ({}, eager, eager)
        found = self._examine(name, call, sides, [], start)
        self._examined[name].repeat = repeat
        return found

    def _examine(
        self,
        name: CallName,
        call: Call,
        sides: tuple[Snapshot, Snapshot, Snapshot],
        compiled: list[Snapshot],
        start: nn.Module | None = None,
    ) -> dict[str, Figures]:
        """`sides` are the exact, eager and compiled values."""
        case = self._case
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
        hashes = hashes_of(sides[2], raised)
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
        settling = Settling(self._case, self.calls, self.links, self._examined)
        for name, call in () if settling.links_explain_flips else self._put_off.items():
            with self._trying(name, name):
                self._examine_further(name, self.calls.twin, self.calls.make(call, [call.inputs]))
        for name, examined in self._examined.items():
            if examined.call is not None:
                with self._trying("envelope", name):
                    settling.trace_decisions(name, examined, examined.call)
                with self._trying("further_inputs", name):
                    settling.try_further_inputs(name, examined, examined.call)
                with self._trying("envelope", name):
                    settling.hold_against_rounding(name, examined, examined.call)
                    settling.trace_jumps(name, examined, examined.call)

    @property
    def uncompared(self) -> list[str]:
        """The values to which rounding gave another form than eager's."""
        found = (each for call in self._examined.values() for each in call.found.values())
        return list({e.name: None for e in found if e.mismatch and e.is_decided_by_rounding})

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

    def _further_off_than_before(self, eager: Snapshot, result: Snapshot) -> list[Figures]:
        """With none, the slow float64 run could raise no error."""
        main, far = self._examined[self.main_call], []
        names = snapshot.differing(eager, result)
        if self._case.subject.loss is None and any(e.startswith("output") for e in eager):
            # Our own loss cancels under random weights, and all that it sums is compared.
            names = [each for each in names if each != "loss"]
        for name, (found, *_) in measure_values(self._case, names, {}, eager, result).items():
            limit = policy.RAISED_RATIO * main.expected_error(found, self._recipe.sensitivity)
            has_scale = main.found.get(name, Figures(name)).reference_rms and not found.misplaced
            if found.compiled_rmse is None or not has_scale or found.compiled_rmse > limit:
                far.append(self._case.with_role(found))
        return far

    def _hold_against_ranks(
        self, name: CallName, call: Call, raised: dict[str, Figures], *sides: Snapshot
    ) -> None:
        trial = self._case.ranks.trial(self._case, "eager")
        uncompiled = trial.run(None if name == "judged" else call)[-1]
        severity = self._recipe.sensitivity.severity
        for key, each in measure_values(self._case, raised, sides[0], sides[1], uncompiled).items():
            if severity(each.figures) * policy.WORSE_FACTOR >= severity(raised[key]):
                self.wrong_uncompiled[key] = None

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
