"""What each list in the harness's `timm_models.yaml` means, as overrides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bot.records.errors import InputError, nearest
from bot.records.validation import locate
from bot.records.yaml_text import Document, parse_yaml

Values = dict[str, Any]
_TRAINING = {"mode": "training"}
_MAX_DEPTH = 6

# In rising order of tolerance, since the harness takes a model's highest tier and our later
# override wins. `profile` marks a list that applies only with that setting.
_MEANINGS: dict[str, list[Values]] = {
    "skip.all": [{"skip": True}],
    **{f"skip.device.{name}": [{"device": name, "skip": True}] for name in ("cpu", "cuda", "xpu")},
    "tolerance.higher_fp16_xpu": [
        _TRAINING | {"dtype": "float16", "device": "xpu", "tolerance": 0.04}
    ],
    "tolerance.higher_amp": [
        _TRAINING | {"dtype": dtype, "tolerance": 0.04} for dtype in ("amp_fp16", "amp_bf16")
    ],
    "tolerance.higher_training": [_TRAINING | {"tolerance": 0.04}],
    "tolerance.even_higher": [_TRAINING | {"tolerance": 0.08}],
    "tolerance.even_higher_max_autotune": [{"profile": "max_autotune", "tolerance": 0.08}],
    "tolerance.freezing": [{"profile": "freezing", "tolerance": 0.08}],
    "tolerance.highest_training": [_TRAINING | {"tolerance": 0.16}],
    "tolerance.cosine": [{"cosine": True}],
    "require_larger_multiplier_for_smaller_tensor": [{"small_tensor_multiplier": True}],
    "scaled_compute_loss": [{"scaled_loss": True}],
    "emulate_precision_casts": [{"emulate_precision_casts": True}],
    "dtype.force_amp_for_fp16_bf16_models": [{"force_amp": True}],
    "accuracy.skip.eager_not_deterministic": [_TRAINING | {"eager_not_deterministic": True}],
    "non_deterministic": [{"non_deterministic": True}],
}
_WHY_NOT = {
    "skip.device.cpu_aarch64": "an override cannot select a processor. Give those runners a "
    "`target`, and skip by that",
    "batch_size.divisors": "it applies only to performance runs",
    "batch_size.ci_accuracy": "it applies only to CUDA training with --ci. Set `batch_size` in an "
    "override if you need it",
}


class Section(NamedTuple):
    """The overrides that one list gives."""

    key: str
    overrides: list[Values]


@dataclass
class Carried:
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_harness_yaml(text: str, source: str, models: Sequence[str]) -> Carried:
    document = parse_yaml(text, source)
    lists = dict(_lists(document, document.data, (), source)) if document.data else {}
    if not any(key in _MEANINGS or key in _WHY_NOT for key in lists):
        raise InputError(
            f"{source}: has none of the harness's lists, such as `skip.all` or "
            "`tolerance.higher_training`. Give timm_models.yaml."
        )
    spelling = {model.casefold(): model for model in models}
    carried = Carried()
    strangers: dict[str, None] = {}
    for key, meanings in _MEANINGS.items():
        names = lists.pop(key, [])
        strangers |= dict.fromkeys(name for name in names if name.casefold() not in spelling)
        listed = [spelling[name.casefold()] for name in names if name.casefold() in spelling]
        if overrides := [{"model": name} | values for name in listed for values in meanings]:
            carried.sections.append(Section(key, overrides))
    for key, names in lists.items():
        if names:
            close = nearest(key, _MEANINGS)
            unknown = "it is not a list that we know" + (f" (is it {close[0]}?)" if close else "")
            carried.notes.append(
                f"{source}: {key} ({', '.join(names)}) was not carried over: "
                f"{_WHY_NOT.get(key, unknown)}."
            )
    if strangers:
        carried.notes.append(
            f"{source}: settings were left out for models that are not in the suite: "
            f"{', '.join(strangers)}."
        )
    return carried


def _lists(
    document: Document, value: object, place: tuple[str, ...], source: str
) -> Iterator[tuple[str, list[str]]]:
    """Each list of names by its dotted key. Of a mapping from names to numbers, the names."""
    key = ".".join(part.strip().lower() for part in place)
    if isinstance(value, dict) and len(place) < _MAX_DEPTH:
        if key not in _MEANINGS and value and all(type(v) in (int, float) for v in value.values()):
            yield key, list(map(str, value))
        elif key not in _MEANINGS or not value:
            for name, inner in value.items():
                yield from _lists(document, inner, (*place, str(name)), source)
        else:
            raise _not_names(document, place, source)
        return
    # A YAML anchor puts one list inside another.
    names, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif item is not None:
            if not isinstance(item, str) and key in _MEANINGS:
                raise _not_names(document, place, source)
            names.append(item.strip()[:200] if isinstance(item, str) else type(item).__name__)
    yield key, list(dict.fromkeys(names))


def _not_names(document: Document, place: tuple[str, ...], source: str) -> InputError:
    where = locate(source, place, document.line_of(place))
    return InputError(f"{where}: expected a list of model names. Write each as `- resnet18`.")
