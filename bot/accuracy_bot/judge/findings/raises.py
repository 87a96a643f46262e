"""On a later call eager runs, and the compiled model raises or crashes."""

from collections.abc import Iterator, Sequence

from accuracy_bot.judge.differences import gist
from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, OnMain, by_close_look, when


class Raises(Finding):
    kind = "raises"

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        if here.look and here.look.error and not here.limits.is_noisy:
            error = here.look.error.strip().partition("\n")[0][:300]
            call = here.look.error_call or "other_values"
            words = f"eager runs, and the compiled model fails: {error}"
            yield cls(f"{when(call, here)} {words}", call=call)

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        is_known = any(gist(each.message) == gist(self.message) for each in alike)
        return "known" if is_known else by_close_look(main)
