"""Looks up a tensor's figures by call, in an attempt that keeps only those that stand out."""

import math
from collections.abc import Iterator

from accuracy_bot.records.results import Attempt
from accuracy_bot.records.tensors import Figures
from accuracy_bot.wire.figures import CallName
from accuracy_bot.wire.sensitivity import sensitivity


class Calls:
    def __init__(self, attempt: Attempt) -> None:
        look = attempt.close_look
        self._attempt, self._limits = attempt, sensitivity(attempt.case.dtype)
        self.main: CallName = look.main_call if look else "judged"
        # Whether the main call is the one that PyTorch's rule judges, against the same reference.
        self.is_pytorchs = look is None or look.extends_tensors
        self._kept: dict[CallName | None, dict[str, Figures]] = {}
        for tensor in look.tensors if look else ():
            self._kept.setdefault(tensor.call, {})[tensor.name] = tensor
        self._judged: dict[str, Figures] | None = None

    def of_main_call(self) -> Iterator[Figures]:
        kept = self._kept.get(self.main, {})
        yield from kept.values()
        if self.is_pytorchs:
            yield from (tensor for tensor in self._attempt.tensors if tensor.name not in kept)

    def find(self, call: CallName | None, name: str) -> Figures | None:
        call = call or self.main
        found = self._kept.get(call, {}).get(name)
        if found or call != self.main or not self.is_pytorchs:
            return found
        if self._judged is None:
            self._judged = {tensor.name: tensor for tensor in self._attempt.tensors}
        return self._judged.get(name)

    def usual_ratio(self, call: CallName | None, name: str) -> float:
        """A tensor's steady ratio, at least 1. For one that was not kept, the most it can be."""
        found, limits = self.find(call, name), self._limits
        if found and math.isfinite(ratio := limits.steady_ratio(found)):
            return max(1.0, ratio)
        kept = [
            each for each in self._kept.get(call or self.main, {}).values() if each.compiled_rmse
        ]
        if not kept and call not in (None, self.main):
            return self.usual_ratio(self.main, name)
        bound = min(limits.factor, max(map(limits.ratio, kept), default=limits.factor))
        # A summary keeps little but the highest.
        left_out = 1.0 if self._attempt.complete else max(map(limits.steady_ratio, kept), default=1)
        return max(1.0, bound, left_out)
