"""Which checks from inside ran, and how much of the compile they covered."""

from collections.abc import Iterator

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.records.results import Attempt
from accuracy_bot.report.wording import count
from accuracy_bot.wire.links import LINKS

_UNITS = {"capture": "calls", "rewrite": "graphs", "kernels": "stored buffers"}


def states(evidence: Evidence | None) -> dict[str, str | None]:
    return {link: evidence.state_of(link) if evidence else None for link in LINKS}


def coverage(evidence: Evidence) -> Iterator[str]:
    """Nothing, where every link holds throughout or there are none. The subtitle counts those."""
    if (seen := evidence.attempt.watched) and seen.graphs:
        yield (
            f"{count(seen.graphs, 'graph')} ran, {seen.whole_graphs:,} checked in full, and "
            f"{seen.checked_calls:,} of {count(seen.calls, 'call')} had their rewrite and kernels "
            "checked."
        )
        yield from unchecked(evidence)
        return
    if evidence.holds_throughout(*LINKS) or "kernels" not in evidence.links:
        return
    ran = [
        f"{link} {'passed' if state == 'holds' else 'failed'}"
        + f" ({found.compared:,} of {found.total:,} {_UNITS[link]} compared)" * (link != "capture")
        for link, found in evidence.links.items()
        if (state := evidence.state_of(link))
    ]
    if ran:
        yield f"Stages of the compile: {', '.join(ran)}."
    yield from unchecked(evidence)


def unchecked(evidence: Evidence) -> Iterator[str]:
    if evidence.look is None or evidence.look.links is None:
        return
    for link, found in evidence.links.items():
        if found.gaps:
            yield f"The check of the {link} left out what depends on {', '.join(found.gaps)}."
    if evidence.attempt.watched:
        yield "Dynamo's capture was not checked, since the program was not run in eager."
    elif missing := [link for link in LINKS if all(e.link != link for e in evidence.look.links)]:
        yield f"This compile's results were checked, but not its {' or '.join(missing)}."
    yield from errors(evidence.attempt)


def errors(attempt: Attempt) -> Iterator[str]:
    for found in (attempt.close_look and attempt.close_look.links) or ():
        if found.error:
            extent = "in full" if found.compared else "at all"
            yield f"The check of the {found.link} did not run {extent}: {found.error}"
