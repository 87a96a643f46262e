"""An output shares memory with something on one side only."""

from collections.abc import Iterator, Sequence

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, OnMain


class Aliasing(Finding):
    kind = "aliasing"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        for alias in here.attempt.aliases:
            has, lacks = ("eager", "compiled") if alias.in_eager else ("compiled", "eager")
            yield cls(
                f"The {has} model's {alias.output[:200]} shares memory with {alias.other[:200]}, "
                f"and the {lacks} model's does not."
            )

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        # Aliases are recorded before the close look, so one that only began has them all.
        return "unseen" if main.look is None else "known" if self in alike else "new"
