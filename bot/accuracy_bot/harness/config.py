"""A starter `.github/accuracy.yml`, from a preset or from the harness's own files."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import yaml

from accuracy_bot.harness.model_list import MAX_LIST_BYTES, ModelList, read_model_list
from accuracy_bot.harness.presets import GATED, PRESETS, PYTORCH_PROFILES, Preset
from accuracy_bot.harness.suites import likely_suite, with_prefix
from accuracy_bot.harness.yaml_file import Carried, Lists, Section, carry, read_lists
from accuracy_bot.records.config import CONFIG_PATH, MAX_CONFIG_BYTES, parse_config
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.files import decode, read_bytes
from accuracy_bot.records.yaml_text import parse_yaml
from accuracy_bot.wire.sources import HUGGING_FACE, TIMM, Source, source_of

# Written as comments, with the overrides that need them, since each would add to every run.
_EXTRA_PROFILES = {
    "freezing": {"mode": "inference", "dtype": "bfloat16", "freezing": True},
    "freezing_amp": {"mode": "inference", "dtype": "amp_bf16", "freezing": True},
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
    if models and preset:
        raise InputError(f"{models}: a model list and a preset both name the models. Give one.")
    listed = read_model_list(_text(models, MAX_LIST_BYTES), str(models)) if models else None
    kind = likely_suite(str(models), listed.models) if listed else None
    lists: Lists | None = None
    if harness_yaml:
        kind, lists = read_lists(_text(harness_yaml, MAX_CONFIG_BYTES), str(harness_yaml), kind)
    if listed:
        suite, notes = _from_list(listed, str(models), kind)
    elif lists is not None and kind and preset is None:
        suite, notes = _from_yaml(kind, lists)
    else:
        suite, notes = _from_preset(preset or "quick", has_yaml=lists is not None)
    if lists is None or kind is None:
        kind = source_of(suite.models[0])
        own_lists = {key: dict.fromkeys(names) for key, names in suite.lists.items()}
        carried = carry(kind, own_lists, "", suite.models) if own_lists else Carried()
    else:
        if not any(source_of(model) is kind or source_of(model).is_users for model in suite.models):
            raise InputError(
                f"{harness_yaml}: is for the {kind.suite} suite, and none of the models is of it. "
                "Give that suite's model list or preset."
            )
        carried = carry(kind, lists, str(harness_yaml), suite.models)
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
    text = "\n".join(_lines(suite, carried.sections, device, settings or {})) + "\n"
    parse_config(text.encode(), f"the converted {CONFIG_PATH}")
    return Converted(text, notes)


def _text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), str(path))


def _from_list(listed: ModelList, source: str, kind: Source | None) -> tuple[Preset, list[str]]:
    kind = likely_suite(source, listed.models) or kind
    models = list(dict.fromkeys(with_prefix(model, kind) for model in listed.models))
    notes = list(listed.notes)
    if listed.with_batch_size:
        notes.append(
            f"{source}: its batch sizes were not carried over: they apply only to performance "
            f"runs, and accuracy is checked at batch {source_of(models[0]).batch_size}."
        )
    return Preset(models, PYTORCH_PROFILES), notes


def _from_yaml(kind: Source, lists: Lists) -> tuple[Preset, list[str]]:
    models = PRESETS["pytorch" if kind is TIMM else kind.suite].models
    if kind is not TIMM:
        # Their expected files have rows for these, which a report would otherwise miss.
        never_run = ("skip.all", "skip.multiprocess", "accuracy.skip.large_models")
        skipped = [kind.prefix + name for key in never_run for name in lists.get(key, ())]
        models = list(dict.fromkeys([*models, *GATED * (kind is HUGGING_FACE), *skipped]))
    note = f"No model list was given, so the models are PyTorch's {len(models)}."
    return Preset(models, PYTORCH_PROFILES), [note]


def _from_preset(name: str, has_yaml: bool) -> tuple[Preset, list[str]]:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. {did_you_mean(name, PRESETS)}")
    preset = PRESETS[name]
    if has_yaml or preset.profiles is not PYTORCH_PROFILES:
        return preset, []
    file = f"{source_of(preset.models[0]).suite}.yaml"
    return preset, [f"The preset has no model's own tolerance. Convert {file} too, for PyTorch's."]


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
    yield "\n# timm names, hf:NAME, torchbench:NAME, or factories as path/to/file.py:function."
    yield "models:"
    yield from (f"  - {_inline(model)}" for model in suite.models)
    yield "\n# Every model runs under every profile."
    yield "profiles:"
    yield from (
        f"  {name}: {_inline(values | settings)}" for name, values in suite.profiles.items()
    )
    for name in dict.fromkeys(filter(None, map(_extra_profile, sections))):
        yield f"  # {name}: {_inline(_EXTRA_PROFILES[name] | settings)}"
    yield "\n# Exceptions for single models. Where two set the same key, the later one wins."
    yield "overrides:"
    if not sections:
        yield f"  # - {_inline(_EXAMPLE)}"
    for section in sections:
        yield f"  # From the harness's {section.key}"
        start = "  # - " if _extra_profile(section) else "  - "
        yield from (start + _inline(override) for override in section.overrides)
