"""What every kind of finding answers, and the parts that several share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import MADE_UP, OTHER_SIZES, CallName, Figures

# Main's check for it did not finish if it is `unknown`, and never began if it is `unseen`.
OnMain = Literal["known", "new", "unknown", "unseen"]
_WHEN: dict[CallName | None, str] = {
    "first": "On the first call",
    "second": "On the second step",
    "optimizer": "After the optimiser's steps",
    "other_values": "On a call with other values",
}


@dataclass(frozen=True)
class Finding(ABC):
    kind: ClassVar[str]
    # It has a place and no tensor, and no noise in the model's results could cause it.
    is_seen_inside: ClassVar[bool] = False
    # Its tensor says more of a case that fails than the worst one does.
    explains_failure: ClassVar[bool] = False
    message: str
    tensor: Figures | None = None
    # Of two findings, the larger is shown.
    size: float = math.inf
    # The call that shows it, which a diagnosis makes again.
    call: CallName | None = None

    @property
    def without_size(self) -> str:
        """The message, for use beside a table that gives the size of the error."""
        return self.message

    @classmethod
    def find(cls, here: Evidence) -> Iterator["Finding"]:
        """Those of this kind that one attempt shows."""
        return iter(())

    @abstractmethod
    def on_main(self, here: Evidence, main: Evidence, alike: Sequence["Finding"]) -> OnMain:
        """What one of main's attempts says of it. `alike` are its findings of this kind."""

    @classmethod
    def diagnose(cls, here: Evidence) -> Diagnosis | None:
        """The cause, if this kind's evidence shows it with no experiment."""
        return None

    @classmethod
    def excuse(cls, here: Evidence, failing: Sequence[Figures]) -> str | None:
        """Why tensors that fail PyTorch's rule are right, in an attempt with no finding or gap."""
        return None

    @classmethod
    def about(
        cls, tensor: Figures, here: Evidence, words: str, size: float = math.inf
    ) -> "Finding":
        opening = when(tensor.call, here)
        if tensor.call == "other_values" and here.attempt.case.mode == "training":
            opening = "With other values and a loss with random weights"
        message = f"{opening}, {words}." if opening else f"{words[0].upper()}{words[1:]}."
        return cls(message, tensor, size, tensor.call)


class WrongElements(Finding):
    """A tensor whose elements are right or wrong, so that its size is a count."""

    @abstractmethod
    def was_right(self, before: Figures) -> bool:
        """By the figures of PyTorch's rule alone."""

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        tensor = self.tensor
        assert tensor
        if main.attempt.complete and here.has_data_of(main):
            theirs = [e.tensor for e in alike if e.tensor and e.tensor.name == tensor.name]
            if any(_count(tensor) <= policy.WORSE_FACTOR * _count(each) for each in theirs):
                return "known"
        elif alike:
            return "known"
        before = plain_figures(tensor, here, main)
        return "new" if before and self.was_right(before) else by_close_look(main)


def by_close_look(main: Evidence) -> OnMain:
    """What it means that main's close look does not have a finding."""
    return "new" if main.is_finished else "unknown" if main.look else "unseen"


def plain_figures(tensor: Figures, here: Evidence, main: Evidence) -> Figures | None:
    """Main's for the same data and call, of those that need no close look."""
    attempt = main.attempt
    if not here.has_data_of(main):
        return None
    if tensor.call == "first" and attempt.first_call:
        before = attempt.first_call.find(tensor.name)
    elif tensor.call == "judged" or (tensor.call == "first" and attempt.case.mode == "training"):
        before = attempt.tensors.find(tensor.name)
    else:
        return None
    return None if before is None or before.mismatch else before


def stays_wrong(tensor: Figures) -> bool:
    """On made-up inputs, rounding may decide a count or a square root's sign once."""
    least = math.inf if tensor.least_ratio is None else tensor.least_ratio
    is_steady = tensor.call not in MADE_UP or least > policy.FAR_RATIO
    return tensor.is_outright_wrong and is_steady


def when(call: CallName | None, here: Evidence) -> str:
    if call not in OTHER_SIZES:
        return _WHEN.get(call, "")
    sizes = (here.look and here.look.sizes) or ()
    shapes = "".join(f" ({each.shapes[:200]})" for each in sizes if each.call == call)
    return f"On a call at another size{shapes}"


def times(factor: float) -> str:
    return f"{factor:,.0f} times" if 10 <= factor < 1e9 else f"{factor:.2g} times"


def _count(tensor: Figures) -> int:
    return tensor.misplaced + tensor.unmoved
