"""A starter `.github/accuracy.yml`, from a preset or from the harness's own files."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import yaml

from bot.formats.harness_yaml import Carried, Section, read_harness_yaml
from bot.formats.model_list import MAX_LIST_BYTES, read_model_list
from bot.formats.presets import PRESETS, PYTORCH_PROFILES, Preset
from bot.records.config import CONFIG_PATH, MAX_CONFIG_BYTES, parse_config
from bot.records.errors import InputError, did_you_mean
from bot.records.files import decode, read_bytes
from bot.records.yaml_text import parse_yaml

# Written as comments, with the overrides that need them, since each would add to every run.
_EXTRA_PROFILES = {
    "freezing": {"mode": "inference", "dtype": "bfloat16", "freezing": True},
    "max_autotune": {"mode": "training", "dtype": "amp_fp16", "max_autotune": True},
}
_EXAMPLE = {"model": "resnet18", "device": "cuda", "tolerance": 0.002, "reason": "Why it is safe"}


class Converted(NamedTuple):
    text: str
    # Whatever could not be carried over.
    notes: list[str]


def convert(
    models: Path | None,
    harness_yaml: Path | None,
    preset: str | None,
    device: str | None = None,
    settings: dict[str, str] | None = None,
) -> Converted:
    """`settings` go into every profile."""
    suite, notes = _suite(models, preset, has_yaml=harness_yaml is not None)
    carried = Carried()
    if harness_yaml:
        text = decode(read_bytes(harness_yaml, MAX_CONFIG_BYTES), str(harness_yaml))
        carried = read_harness_yaml(text, str(harness_yaml), suite.models)
        notes += carried.notes
        notes += [
            f"{harness_yaml}: {section.key} applies only with {profile}, so it is written as "
            f"comments. To use it, uncomment it and the `{profile}` profile."
            for section in carried.sections
            if (profile := _extra_profile(section))
        ]
        notes.append(
            "The harness's code, not its files, picks SGD for some models in CUDA training. "
            "To match it, give those an override with `optimizer: sgd`."
        )
    elif preset == "pytorch":
        notes.append("The preset has no tolerances. Convert timm_models.yaml too, for PyTorch's.")
    text = "\n".join(_lines(suite, carried.sections, device, settings or {})) + "\n"
    parse_config(text.encode(), f"the converted {CONFIG_PATH}")
    return Converted(text, notes)


def _suite(models: Path | None, preset: str | None, has_yaml: bool) -> tuple[Preset, list[str]]:
    if models and preset:
        raise InputError(f"{models}: a model list and a preset both name the models. Give one.")
    if models:
        listed = read_model_list(
            decode(read_bytes(models, MAX_LIST_BYTES), str(models)), str(models)
        )
        notes = listed.notes
        if listed.with_batch_size:
            notes.append(
                f"{models}: its batch sizes were not carried over: they apply only to performance "
                "runs, and accuracy is checked at batch 8."
            )
        return Preset(listed.models, PYTORCH_PROFILES), notes
    if preset is None and has_yaml:
        return PRESETS["pytorch"], ["No model list was given, so the models are PyTorch's 18."]
    if (preset := preset or "quick") not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. {did_you_mean(preset, PRESETS)}")
    return PRESETS[preset], []


def _extra_profile(section: Section) -> str | None:
    return section.overrides[0].get("profile")


def _inline(value: object) -> str:
    """YAML on one line, quoted only where it must be."""
    dump = partial(
        yaml.safe_dump, [value], default_flow_style=True, sort_keys=False, width=math.inf
    )
    # The config reads a name such as 1e3 as a number, which PyYAML does not expect.
    text = dump() if parse_yaml(str(dump()), "").data == [value] else dump(default_style='"')
    return str(text).strip()[1:-1]


def _lines(
    suite: Preset, sections: list[Section], device: str | None, settings: dict[str, str]
) -> Iterator[str]:
    yield "version: 1"
    yield "\n# What a PR comment starts with to address the bot."
    yield 'mention: "@bot"'
    if device:
        yield "\n# Without this, a runner whose GPU driver has died would measure on its CPU."
        yield f"device: {device}"
    if suite.profiles is PYTORCH_PROFILES:
        yield "\n# As in PyTorch's CI, more graph breaks than main has fail the report."
        yield "graph_breaks: fail"
    yield "\n# timm names, or factories written as path/to/file.py:function."
    yield "models:"
    yield from (f"  - {_inline(model)}" for model in suite.models)
    yield "\n# Every model runs under every profile."
    yield "profiles:"
    yield from (
        f"  {name}: {_inline(values | settings)}" for name, values in suite.profiles.items()
    )
    for name in filter(None, map(_extra_profile, sections)):
        yield f"  # {name}: {_inline(_EXTRA_PROFILES[name] | settings)}"
    yield "\n# Exceptions for single models. Where two set the same key, the later one wins."
    yield "overrides:"
    if not sections:
        yield f"  # - {_inline(_EXAMPLE)}"
    for section in sections:
        yield f"  # From the harness's {section.key}"
        start = "  # - " if _extra_profile(section) else "  - "
        yield from (start + _inline(override) for override in section.overrides)
