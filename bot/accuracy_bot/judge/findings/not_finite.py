"""A NaN, an inf or a mask's value is on one side only."""

import math
from collections.abc import Iterator

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, WrongElements, stays_wrong
from accuracy_bot.wire.figures import Figures


class NotFinite(WrongElements):
    kind = "not_finite"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        for tensor in here.tensors:
            if tensor.misplaced and stays_wrong(tensor):
                where = f"{tensor.misplaced:,} of the elements of {tensor.name[:200]}"
                what = "have a NaN or inf that eager has not, or have lost eager's NaN, inf or mask"
                yield cls.about(tensor, here, f"{where} {what}")

    def was_right(self, before: Figures) -> bool:
        return before.close_at is not None and before.close_at < math.inf
