"""With no compiler, the ranks already differ from the unsharded model."""

from collections.abc import Iterator, Sequence

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings import error, form, not_finite
from accuracy_bot.judge.findings.finding import Finding, OnMain, by_close_look
from accuracy_bot.records.results import Diagnosis


class WrongPlan(Finding):
    kind = "plan"
    explains_failure = True

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        if not (names := here.look and here.look.wrong_uncompiled):
            return
        traces = [
            e for kind in (error.Error, form.Form, not_finite.NotFinite) for e in kind.find(here)
        ]
        tensors = [each.tensor for each in traces if each.tensor]
        tensors += [
            e for e in here.tensors if e.is_outright_wrong or here.sensitivity.is_mostly_error(e)
        ]
        if tensor := next((each for each in tensors if each.name in names), None):
            yield cls(
                f"The parallel plan is wrong: with no compiler, the ranks' {tensor.name[:200]} "
                "already differs from the unsharded model's.",
                tensor._replace(call=None),
            )

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        assert self.tensor
        most, ours = here.worse_factor(main), self.tensor
        for theirs in (each.tensor for each in alike if each.tensor):
            has_grown = (ours.compiled_rmse or 0) > most * (theirs.compiled_rmse or 0)
            if theirs.name == ours.name and not has_grown:
                return "known"
        return by_close_look(main)

    @classmethod
    def diagnose(cls, here: Evidence) -> Diagnosis | None:
        evidence = [each.message for each in cls.find(here)]
        if not evidence:
            return None
        return Diagnosis(
            case=here.attempt.case, cause="bug", stage="parallel plan", evidence=evidence
        )
