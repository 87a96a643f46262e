"""All that was changed or left out in order to measure a case, in plain words."""

from collections.abc import Iterator

from accuracy_bot.judge.status import Assessment
from accuracy_bot.records.results import Attempt
from accuracy_bot.report import links
from accuracy_bot.wire.sources import source_of


def sentences(shown: Assessment) -> list[str]:
    attempt, look = shown.attempt, shown.attempt.close_look
    found = [f"{each.reason[0].upper()}{each.reason[1:]}." for each in shown.unchecked]
    if shown.limits.is_noisy:
        found.append(
            "The config says that two runs of it differ, so no difference from eager is a finding."
        )
    if look:
        found += [*look.left_out, *look.warnings]
    return list(dict.fromkeys([*found, *links.unchecked(shown.evidence), *_by_protocol(attempt)]))


def _by_protocol(attempt: Attempt) -> Iterator[str]:
    if attempt.settings is None:
        yield "Another tool measured it, so only PyTorch's rule was applied."
    elif attempt.watched:
        yield (
            "Torch's graph caches were off. Each check called the generated code again, with no "
            "CUDA graph around it."
        )
    elif not source_of(attempt.case.model).is_users:
        mode = "" if attempt.settings.nondeterministic_ops else "deterministic algorithms on and "
        yield (
            f"As in PyTorch's harness, it ran with {mode}TF32 off. Its plain attributes and "
            "Python state were not compared."
        )
        if attempt.case.mode == "training":
            yield (
                "As in PyTorch's harness, dropout was off, and only its loss or its main output "
                "was given a gradient."
            )
