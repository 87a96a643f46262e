"""Builds a timm model and its input image."""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import timm
import timm.data
import torch
from torch import nn

from ...wire.events import Problem
from ...wire.jobs import Recipe
from .. import fingerprint, seeded_weights
from ..event_log import WeightsUnavailable, describe, is_failed_download
from ..example import Example


def problems(name: str, pretrained: bool) -> Iterator[Problem]:
    if not _exists(name):
        known = (*timm.list_models(), *timm.list_models(pretrained=True))
        yield Problem(f"unknown timm model {name!r}.", name, known)
    elif pretrained and not _has_pretrained_weights(name):
        yield Problem(f"{name} has no pretrained weights. Use --weights seeded.", name)


def _exists(name: str) -> bool:
    if name.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        return True
    has_known_tag = "." not in name or name in timm.list_models(include_tags=True)
    return bool(timm.is_model(name) and has_known_tag)


def _has_pretrained_weights(name: str) -> bool:
    # A deprecated name is mapped to its successor only when the model is built.
    current = timm.models.get_deprecated_models().get(name, name)
    return ":" in name or bool(timm.is_model_pretrained(current))


def build(recipe: Recipe) -> Example:
    model = _create(recipe.model, recipe.pretrained)
    if not recipe.pretrained:
        # A setup file can change what a model computes, in ways that no key would cover.
        _seed(model, recipe.model, recipe.seed, None if recipe.setup else recipe.cache)
    size = _input_size(model, for_inference=not recipe.training)
    # PyTorch's harness draws its input on the device, so the same seed needs the same device.
    torch.manual_seed(recipe.seed)
    image = torch.randint(256, (recipe.batch_size, *size), device=recipe.device).cpu().double()
    # Sums of integers are exact in any order, so the thread count cannot change the input.
    count, total, squares = image.numel(), int(image.sum()), int(image.square().sum())
    deviation = ((count * squares - total**2) / (count * (count - 1))) ** 0.5
    normalised = (image.float() - total / count) / deviation
    return Example(model, (((normalised,), {}),))


def _create(name: str, pretrained: bool) -> nn.Module:
    no_dropout = {"drop_rate": 0.0, "drop_path_rate": None, "drop_block_rate": None}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mapping deprecated model name")
            try:
                return timm.create_model(name, pretrained=pretrained, **no_dropout)
            except TypeError as error:
                if "unexpected keyword argument" not in str(error):
                    raise
            return timm.create_model(name, pretrained=pretrained)
    except Exception as error:
        if pretrained and is_failed_download(error):
            raise WeightsUnavailable(
                f"the pretrained weights of {name} did not download. Check the network, or use "
                f"--weights seeded.\n{describe(error)}"
            ) from error
        raise


def _input_size(model: nn.Module, for_inference: bool) -> tuple[int, ...]:
    config = timm.data.resolve_data_config({}, model=model, use_test_size=for_inference)
    return tuple(config["input_size"])


def _seed(model: nn.Module, name: str, seed: int, cache: str | None) -> None:
    seeded_weights.redraw(model, seed)
    statistics = seeded_weights.statistics(model)
    if not statistics:
        return
    if cache is None:
        seeded_weights.calibrate(model, _input_size(model, for_inference=False), seed)
        return
    sources = [*Path(timm.__file__).parent.rglob("*.py"), Path(seeded_weights.__file__)]
    switches = sorted(item for item in os.environ.items() if item[0].startswith("TIMM_"))
    key = fingerprint.of_files(sources, f"{name} {seed} {switches}")
    path = Path(cache, "calibration", f"{key}.json")
    with contextlib.suppress(OSError, ValueError, KeyError, RuntimeError):
        saved = json.loads(path.read_text(encoding="utf-8"))
        for buffer_name, buffer in statistics.items():
            buffer.copy_(torch.tensor(saved[buffer_name]))
        return
    seeded_weights.calibrate(model, _input_size(model, for_inference=False), seed)
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        values = {key: buffer.tolist() for key, buffer in seeded_weights.statistics(model).items()}
        partial.write_text(json.dumps(values), encoding="utf-8")
        partial.replace(path)
