"""Where PyTorch's rule does not look, a value has another shape, dtype or type than eager's."""

from collections.abc import Iterator

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, WrongElements, is_steady
from accuracy_bot.wire.figures import Figures


class Form(WrongElements):
    kind = "form"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        for tensor in here.tensors if here.attempt.status != "fail_accuracy" else ():
            if tensor.mismatch is not None and is_steady(tensor):
                words = f"the value of {tensor.name[:200]} is {tensor.mismatch}"
                yield cls.about(tensor, here, words)

    def was_right(self, before: Figures) -> bool:
        return before.mismatch is None
