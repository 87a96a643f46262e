"""Integers or booleans differ from eager's, and rounding does not move them."""

from collections.abc import Iterator

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, WrongElements
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import Figures


class Integers(WrongElements):
    kind = "integers"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        for tensor in here.tensors:
            is_allowed = here.limits.iou and (tensor.iou or 0) >= policy.MIN_SIMILARITY
            if tensor.unmoved > policy.MAX_UNMOVED_SHARE * tensor.differing and not is_allowed:
                where = f"{tensor.unmoved:,} of the elements of {tensor.name[:200]}"
                what = "differ from eager's, which rounding does not move"
                yield cls.about(tensor, here, f"{where} {what}")

    def was_right(self, before: Figures) -> bool:
        return before.close_at == 0
