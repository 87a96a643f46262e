"""Finds the devices, and checks every name in a run before any time is spent on it."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from typing import Any

import torch

from . import device as devices
from . import environment, fingerprint, private
from .events import Events, describe

Problem = dict[str, Any]


def describe_installation(job: dict[str, Any], events: Events) -> None:
    kind, _, index = (job["device"] or devices.best()).partition(":")
    indices = [i for i in range(devices.count(kind)) if index in ("", str(i))]
    found = [torch.device(kind) if kind == "cpu" else torch.device(kind, i) for i in indices]
    for device in found[:1]:
        # Raises if the device cannot be used after a fork.
        devices.select(device)
        torch.zeros(1, device=device)
    described = [
        {"id": str(device), "name": devices.name(device), "memory": devices.memory(device)}
        for device in found
    ]
    events.send("answer", {"devices": described, "toolchain": fingerprint.of_toolchain()})


def check_names(job: dict[str, Any], events: Events) -> None:
    try:
        if job.get("setup"):
            environment.run_file(job["setup"])
    except Exception as error:
        problems = [{"kind": "setup", "name": job["setup"], "detail": describe(error)}]
    else:
        problems = [*_unknown_names(job), *_model_problems(job)]
    events.send("answer", {"problems": problems})


def _unknown_names(job: dict[str, Any]) -> Iterator[Problem]:
    for kind, known in (
        ("backend", private.backend_names),
        ("option", private.inductor_option_names),
    ):
        for name in job[kind + "s"]:
            if name not in (choices := known()):
                yield {"kind": kind, "name": name, "choices": choices}


def _model_problems(job: dict[str, Any]) -> Iterator[Problem]:
    if not job["models"]:
        return
    if importlib.util.find_spec("timm") is None:
        yield {"kind": "timm", "name": "timm", "detail": "No module named 'timm'"}
        return
    try:
        from . import timm_models
    except Exception as error:
        yield {"kind": "timm", "name": "timm", "detail": describe(error)}
        return
    for name in job["models"]:
        if not timm_models.exists(name):
            yield {"kind": "model", "name": name, "choices": timm_models.names()}
        elif name in job["pretrained"] and not timm_models.has_pretrained_weights(name):
            yield {"kind": "weights", "name": name}
