"""Hashes of all that a case's figures are worked out from. While they hold, so do the figures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch

from .. import device as devices
from .. import fingerprint
from ..copies import snapshot
from ..copies.snapshot import Snapshot
from .prepared import PreparedCase


def of_start(case: PreparedCase) -> str:
    """Everything before the compile, and our own code, since another release measures otherwise."""
    ours = Path(__file__).parent.parent
    code = fingerprint.of_files([*ours.rglob("*.py"), *ours.with_name("wire").glob("*.py")])
    # These say where things are on this machine.
    recipe = replace(case.recipe, model="", setup=None, device="", cache=None, compile_threads=None)
    facts = repr((code, replace(recipe, patience=0), devices.name(case.device), case.built))
    return of_calls([{"facts": facts}, *case.eager])


def of_calls(calls: Iterable[Snapshot]) -> str:
    hashes: Snapshot = {}
    before: Snapshot = {}
    for number, taken in enumerate(calls):
        # What an iteration shares with the one before is not read again.
        shared = [k for k, leaf in taken.items() if torch.is_tensor(leaf) and leaf is before.get(k)]
        hashes[str(number)], before = snapshot.digest(taken | dict.fromkeys(shared)), taken
    return snapshot.digest(hashes)
