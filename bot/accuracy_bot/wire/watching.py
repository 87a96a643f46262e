"""How a command's Pythons are told to check what they compile, and what they report."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .links import LinkFigures

# The folder in which each process writes a file of `GraphNews`, and the one that names start from.
FOLDER, ROOT = "ACCURACY_BOT_WATCH", "ACCURACY_BOT_WATCH_ROOT"
# Holds nothing but a `sitecustomize`.
SITE = Path(__file__).resolve().parent.parent / "worker" / "watch" / "site"


@dataclass(frozen=True)
class GraphNews:
    """What has become of one graph since its last news."""

    # As FILE:NAME.
    function: str
    # Tells it from every other graph of the run.
    graph: str
    device: str = "cpu"
    calls: int = 0
    # Of one call, if one was checked.
    links: tuple[LinkFigures, ...] = ()
    # Why a call could not be checked.
    problem: str | None = None
    # The program may yet run a backward pass that no check has covered.
    awaits_backward: bool = False
    environment: dict[str, str] = field(default_factory=dict)


def variables(folder: Path, root: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment`."""
    paths = os.pathsep.join(filter(None, [str(SITE), environment.get("PYTHONPATH")]))
    return {FOLDER: str(folder), ROOT: str(root), "PYTHONPATH": paths}
