"""Turns the news from a watched command's processes into attempts."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from accuracy_bot import __version__
from accuracy_bot.records.results import CloseLook, Watched
from accuracy_bot.wire import codec
from accuracy_bot.wire.events import BlindSpot
from accuracy_bot.wire.links import OF_GRAPHS, joined
from accuracy_bot.wire.masking import Secrets
from accuracy_bot.wire.watching import GraphNews


class Inbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, int] = defaultdict(int)

    def fresh(self) -> list[GraphNews]:
        """What has come since this was last asked. A line that is not yet whole waits."""
        news: list[GraphNews] = []
        for path in sorted(filter(Path.is_file, self._folder.rglob("*"))):
            with path.open("rb") as file:
                file.seek(self._read[path])
                lines = [line for line in file if line.endswith(b"\n")]
            self._read[path] += sum(map(len, lines))
            news += (codec.decode(GraphNews, line) for line in lines)
        return news


def how_it_failed(code: int | None) -> str | None:
    if code is None:
        return "did not finish"
    if code < 0:
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        return f"was killed by {name}"
    return f"exited with code {code}" if code else None


def fields_for(news: Sequence[GraphNews], command: str, failure: str | None) -> dict[str, Any]:
    """Those of an attempt that covers all of `news`."""
    graphs = grouped(news, "graph").values()
    checks = [each for each in news if each.links]
    links = [joined([e.links[n] for e in checks]) for n in range(len(OF_GRAPHS)) if checks]
    spots = [BlindSpot("command_failed", failure)] if failure else []
    spots += [] if news else [BlindSpot("compiled_nothing")]
    spots += [BlindSpot("graph_left_out", why) for why in filter(None, map(_why_left_out, graphs))]
    left_out = [f"A call was left out, since {each.problem}." for each in news if each.problem]
    return {
        "status": "pass",
        "environment": {
            **next((each.environment for each in news if each.environment), {}),
            "accuracy_bot": __version__,
        },
        "close_look": CloseLook(links=tuple(links), left_out=tuple(dict.fromkeys(left_out))[:20]),
        "blind_spots": tuple(dict.fromkeys(spots))[:20],
        "watched": Watched(
            command=Secrets(os.environ).mask(command)[:4000],
            graphs=len(graphs),
            whole_graphs=sum(map(_is_whole, graphs)),
            calls=sum(each.calls for each in news),
            checked_calls=sum(
                min(sum(e.calls for e in g), sum(bool(e.links) for e in g)) for g in graphs
            ),
        ),
    }


def grouped(news: Iterable[GraphNews], field: str) -> dict[str, list[GraphNews]]:
    groups = defaultdict(list)
    for each in news:
        groups[getattr(each, field)].append(each)
    return groups


def _why_left_out(graph: list[GraphNews]) -> str | None:
    links = [link for each in graph for link in each.links]
    # No check from outside makes up for a link that broke.
    reasons = [f"the check of the {e.link} raised {e.error}" for e in links if e.error]
    reasons += ["the program ended before its backward pass was checked"] * graph[
        -1
    ].awaits_backward
    if not links:
        reasons += [each.problem for each in graph if each.problem]
    for name in OF_GRAPHS:
        if not any(each.compared for each in links if each.link == name):
            gaps = (gap for each in links if each.link == name for gap in each.gaps)
            reasons += [f"the check of the {name} cannot follow {gap}" for gap in gaps]
    return next(iter(reasons), None)


def _is_whole(graph: list[GraphNews]) -> bool:
    links = [link for each in graph for link in each.links]
    is_cut = graph[-1].awaits_backward or any(each.problem for each in graph)
    return bool(links) and not is_cut and not any(each.gaps or each.error for each in links)
