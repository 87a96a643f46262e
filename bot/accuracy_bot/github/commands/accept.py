"""Accept a model's findings on a pull request, with the reason that someone gave."""

from typing import Any

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.commands.bump import Bump, propose_overrides
from accuracy_bot.github.evidence.review import Review
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.settings import Case
from accuracy_bot.report.escape import commit_line, printable
from accuracy_bot.wire.statuses import PASSING


def accept(job: Job, pull: Pull, judged: Review, model: str, reason: str, login: str) -> Bump:
    if problems := judged.context.problems:
        raise InputError(f"Nothing is accepted while results may be missing. {problems[0]}")
    reason = printable(reason)
    # Two targets can share a scope.
    scopes = dict.fromkeys(
        case.model_copy(update={"target": None}) for case in _cases_to_accept(judged, model, reason)
    )
    overrides = [_override(case, reason) for case in scopes]
    message = (
        f"{commit_line(f'Accept the accuracy finding in {model}', 72)}\n\n"
        f"Reason: {commit_line(reason, len(reason) * 2)}\n\n"
        f"Requested by {login}, on the results of {pull.head.sha}."
    )
    return propose_overrides(job, pull, judged, overrides, message)


def _cases_to_accept(judged: Review, model: str, reason: str) -> list[Case]:
    cases, mention = [], judged.context.mention
    for result in judged.comparison.cases:
        if result.case.model != model or result.verdict == "pass" or not result.outcome:
            continue
        label, outcome = result.case.label, result.outcome
        if outcome.status not in PASSING:
            raise InputError(
                f"Not accepted: {label} also fails PyTorch's rule, with {outcome.status}. Fix "
                f"that first. '{mention} diagnose accuracy {model}' tells a bug from rounding."
            )
        if result.finding is None or result.waived:
            continue
        if result.baseline and result.baseline.shown.attempt.accept_reason == reason:
            raise InputError(
                f"Main accepts a smaller finding in {label} for this same reason. "
                "Give a new reason, which says why it may grow."
            )
        cases.append(result.case)
    if not cases:
        raise InputError(
            f"Nothing to accept: {model} has no finding that blocks this pull request. "
            "The report gives the next step for each case that does block it."
        )
    return cases


def _override(case: Case, reason: str) -> dict[str, Any]:
    selectors = {"model", "device", *(["profile"] if case.profile else ["mode", "dtype"])}
    scope = case.model_dump(include=selectors, exclude_none=True)
    return scope | {"accept": "finding", "reason": reason}
