"""A diagnosis found a bug in a case that passes. No attempt shows it, so it is not in `KINDS`."""

from collections.abc import Sequence

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, OnMain
from accuracy_bot.records.results import Diagnosis


class Diagnosed(Finding):
    kind = "diagnosed"

    @classmethod
    def by(cls, diagnosis: Diagnosis) -> Finding:
        return cls(" ".join(["It was diagnosed as a bug.", *diagnosis.evidence[:1]]))

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        return "known" if here.has_bits_of(main) else "new"
