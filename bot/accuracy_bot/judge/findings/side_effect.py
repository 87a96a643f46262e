"""What a call does besides returning: it changes Python state, and leaves earlier results alone."""

from collections.abc import Iterator, Sequence

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, OnMain, by_close_look

_WORDS = {
    "lost": "A call changes {} in eager, and leaves it as it was when compiled.",
    "overwritten": "A later compiled call overwrites the {} that an earlier one returned.",
}


class SideEffect(Finding):
    kind = "side_effect"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        for each in here.look.side_effects if here.look and not here.limits.is_noisy else ():
            yield cls(_WORDS[each.kind].format(each.name[:200]))

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        if main.is_finished and main.look and main.look.links is None:
            return "unseen"
        return "known" if self in alike else by_close_look(main)
