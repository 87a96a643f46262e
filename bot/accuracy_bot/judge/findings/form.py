"""Where PyTorch's rule does not look, a value has another shape, dtype or type than eager's."""

from collections.abc import Iterator

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, WrongElements, stays_wrong
from accuracy_bot.wire.figures import Figures


class Form(WrongElements):
    kind = "form"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        wrong = [each for each in here.tensors if each.mismatch is not None and stays_wrong(each)]
        judged = (here.attempt.tensors.find(e.name) for e in wrong if e.call == here.main_call)
        if here.attempt.status == "fail_accuracy" and any(e and e.mismatch for e in judged):
            # The status says as much.
            return
        for tensor in wrong:
            yield cls.about(tensor, here, f"the value of {tensor.name[:200]} is {tensor.mismatch}")

    def was_right(self, before: Figures) -> bool:
        return before.mismatch is None
