"""Calls the compiled model beyond PyTorch's protocol, and eager in step with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from torch import nn

from ...wire.events import OtherSize, SideEffect, Stage
from ...wire.figures import OTHER_SIZES, CallName
from ..copies.snapshot import Snapshot, has_nan
from ..event_log import causes, describe, is_out_of_memory, machine_fault, some
from ..example import Inputs
from ..hooks import torch_internals
from ..runs import transcript
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, Trial
from . import other_inputs, other_sizes, side_effects, structure

STAGE = "close look"
# The call as it was made, and eager's and the compiled model's results.
Made = tuple[Call, Snapshot, Snapshot]


class CompiledRaised(Exception):
    """Eager took an input, and the compiled model did not."""


class Refused(Exception):
    """The model takes no such call, or Dynamo would no longer compile it."""


class FurtherCalls:
    def __init__(self, case: PreparedCase, compiled: Trial) -> None:
        self._case, self._compiled = case, compiled
        self._twin = case.called_model
        # The calls that only the compiled model has had so far.
        self._owed: list[Call] = []
        self._without_nan = {name for name, leaf in case.eager[-1].items() if not has_nan(leaf)}
        self.sizes: list[OtherSize] = []
        # From then on Dynamo may run any call in eager, without a word.
        self._gave_up: Exception | None = None
        self.names: tuple[CallName, ...] = ("other_values", *OTHER_SIZES * case.is_dynamic)
        # The inputs that the call with other values left as they were.
        self.unvaried: list[str] = []
        self._made: list[Call] = []
        self._changed = compiled.effects.changed
        self._made_early: dict[CallName, tuple[nn.Module | None, Made | None] | Exception] = {}
        self._hashes: Snapshot = {}

    @property
    def twin(self) -> nn.Module | None:
        """It has had every call that the compiled model has, so their Python state is the same."""
        while self._owed:
            self._pay(self._owed.pop(0))
        return self._twin

    @property
    def hash(self) -> str:
        """Of the named calls so far."""
        effects = [sorted(each) for each in (*self._changed, self._compiled.effects.overwritten)]
        return transcript.of_calls([self._hashes, {"rest": repr((self.sizes, effects))}])

    def side_effects(self) -> list[SideEffect]:
        """Of the protocol and of all calls since."""
        overwritten = self._compiled.effects.overwritten
        return [
            *side_effects.lost(self._case, self._changed),
            *side_effects.overwritten(self._case, overwritten, self._made),
        ]

    def make_all_early(self) -> None:
        """Each result waits for `named`, since a second call may not show what the first did."""
        for name in self.names:
            try:
                self._made_early[name] = self.named(name)
            except Exception as error:
                self._made_early[name] = error

    def named(self, name: CallName) -> tuple[nn.Module | None, Made | None]:
        """The Python state that it began with, and the call, if the model takes such a one."""
        if isinstance(early := self._made_early.pop(name, None), Exception):
            raise early
        if early:
            return early
        start, subject = self.twin, self._case.subject
        if name in OTHER_SIZES:
            made = self._make_at(name)
        else:
            made = self.make(Call(subject.inputs, random_loss=True), self._other_values())
            self.unvaried = structure.unvaried(subject.inputs, made[0].inputs)
        self._hashes[name] = transcript.of_calls(made[1:] if made else ())
        return start, made

    def make(self, call: Call, candidates: Iterable[Inputs]) -> Made:
        """Call eager and the compiled model on the first of `candidates` that suits eager."""
        for inputs in candidates:
            call = replace(call, inputs=inputs)
            try:
                trial, eager = self._in_eager(call)
                break
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                problem = error
        else:
            raise Refused(describe(problem)) from problem
        result = self._in_compiled(call)
        self._twin = trial.model
        return call, eager, result

    def repeat(self, call: Call) -> Snapshot:
        """Call only the compiled model, on inputs that eager has taken before."""
        result = self._in_compiled(call)
        self._owed.append(call)
        return result

    def follow(self) -> tuple[nn.Module | None, Snapshot]:
        """Make the last repeat in eager too. Gives the Python state that it began with."""
        call = self._owed.pop()
        return self.twin, self._pay(call)

    def _pay(self, call: Call) -> Snapshot:
        trial = self._case.trial("eager", self._twin, stepping=False)
        self._twin = trial.model
        return trial.run(call)[-1]

    def _other_values(self) -> Iterator[Inputs]:
        """The last are the model's own, on which the loss's random weights still show something."""
        subject = self._case.subject
        given = [subject.other_inputs] if subject.other_inputs else []
        for inputs in chain(given, other_inputs.distant(subject.inputs), [subject.inputs]):
            if not (places := structure.needs_care(subject.inputs, inputs)):
                yield inputs
            elif self._is_accepted(inputs):
                with structure.checking_indices(self._case.device):
                    inputs = structure.varied(inputs, places, self._is_accepted)
                yield inputs
        yield subject.inputs

    def inputs_at(self, size: CallName) -> Inputs | None:
        only_batch = self._case.recipe.dynamic == "batch"
        return other_sizes.resized(self._case.subject.inputs, size, only_batch, self._is_accepted)

    def _make_at(self, size: CallName) -> Made | None:
        """None if the model takes no such size."""
        if (inputs := self.inputs_at(size)) is None:
            return None
        before, is_forbidden = self._compiled.coverage.graphs, False
        self._case.events.send(Stage(size))
        try:
            return self.make(Call(inputs), [inputs])
        except CompiledRaised as error:
            if is_forbidden := any(map(torch_internals.forbids_size, causes(error))):
                return None
            raise
        finally:
            self._case.events.send(Stage(STAGE))
            if not (self._gave_up or is_forbidden):
                recompiled = self._compiled.coverage.graphs > before
                self.sizes.append(OtherSize(size, other_sizes.describe(inputs), recompiled))

    def _in_compiled(self, call: Call) -> Snapshot:
        """A result that eager computed would clear every doubt, so it is never returned."""
        if self._gave_up:
            raise self._gave_up
        self._compiled.restore(self.twin if self._compiled.effects.holds_tensors else None)
        try:
            result, coverage = self._compiled.run(call)[-1], self._compiled.coverage
        except Exception as error:
            if is_out_of_memory(error) or machine_fault(error):
                raise
            raise CompiledRaised(describe(error)) from error
        if uncompiled := coverage.past_limit + coverage.suppressed:
            self._gave_up = Refused(f"Dynamo gave up on {some(uncompiled)}")
            raise self._gave_up
        self._made.append(call)
        return result

    def _in_eager(self, call: Call) -> tuple[Trial, Snapshot]:
        trial = self._case.trial("eager", self.twin, stepping=False)
        eager = trial.run(call)[-1]
        if any(has_nan(eager.get(name)) for name in self._without_nan):
            raise ValueError("eager gives NaN on made-up inputs")
        return trial, eager

    def _is_accepted(self, inputs: Inputs) -> bool:
        try:
            self._in_eager(Call(inputs))
            self._compiled.check_exported_for(inputs)
        except Exception:
            return False
        return True
