"""Tells which of the harness's three suites a file or a model's name belongs to."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from accuracy_bot.harness.presets import PRESETS
from accuracy_bot.wire.sources import HUGGING_FACE, TIMM, TORCHBENCH, Source, bare_name, source_of

_IN_FILE_NAME = {HUGGING_FACE: "huggingface", TORCHBENCH: "torchbench", TIMM: "timm"}
_KNOWN = {
    bare_name(model): source_of(model)
    for preset in ("pytorch", "huggingface", "torchbench")
    for model in PRESETS[preset].models
}
# timm has these too.
_SHARED = ("densenet121", "resnet18", "resnet50", "resnet152", "resnext50_32x4d", "vgg16")
_PATTERNS = {
    # A class with a head, or a Hub id.
    HUGGING_FACE: r"[A-Z][A-Za-z0-9]*(For[A-Z][A-Za-z]+|HeadModel)|[\w-]+/[\w.-]+",
    TORCHBENCH: r"(hf|timm|detectron2|torchrec|stable_diffusion)_\w+",
}


def suite_in_name(source: str) -> Source | None:
    """The suite in a name such as `inductor_timm_training.csv`."""
    words = re.findall("[a-z]+", PurePath(source).name.lower())
    named = [suite for suite, word in _IN_FILE_NAME.items() if word in words]
    return named[0] if len(named) == 1 else None


def suite_of(model: str) -> Source | None:
    """None if the bare name alone does not tell."""
    if model in _SHARED:
        return None
    patterns = (suite for suite, pattern in _PATTERNS.items() if re.fullmatch(pattern, model))
    return _KNOWN.get(model) or next(patterns, None)


def likely_suite(source: str, models: Iterable[str]) -> Source | None:
    """By a file's name, or else by more than half of its models."""
    votes = Counter(suite_of(model) for model in set(models) - set(_SHARED))
    most = (suite for suite, number in votes.items() if 2 * number > votes.total())
    return suite_in_name(source) or next(most, None)


def with_prefix(model: str, otherwise: Source | None) -> str:
    """A factory, or any other name with a colon, stays as it is."""
    return model if ":" in model else (suite_of(model) or otherwise or TIMM).prefix + model
