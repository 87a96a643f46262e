"""The suite, mode and dtype that a report gives a run: in a cell, a label or a heading."""

import hashlib
import re
import unicodedata
from typing import Any, NamedTuple

from accuracy_bot.records.settings import Dtype, Mode

_MAX_HEADING = 200
_PLAIN = {
    "float32": "float32|fp32",
    "bfloat16": "bfloat16|bf16",
    "float16": "float16|fp16",
}
# In order, since `amp bf16` holds `bf16`.
_SPELLINGS = [
    (field, value, re.compile(rf"\b(?:{pattern})\b"))
    for field, value, pattern in (
        ("dtype", "amp_bf16", "amp ?(?:dtype )?(?:bfloat16|bf16)|(?:bfloat16|bf16) amp"),
        ("dtype", "amp_fp16", "amp ?(?:dtype )?(?:float16|fp16)|(?:float16|fp16) amp"),
        *(("dtype", dtype, f"(?:torch )?(?:{words})") for dtype, words in _PLAIN.items()),
        ("mode", "training", "training|train"),
        ("mode", "inference", "inference|infer|eval"),
        ("suite", "timm_models", "timm models|timm"),
        ("suite", "huggingface", "hugging ?face|hf"),
        ("suite", "torchbench", "torchbench"),
    )
]
# Words that tell no run from another.
_FILLER = re.compile(
    r"\b(?:(?:run|rerun|attempt|retry) \d+(?: of \d+)?|summary|for|of|in|with|and|accuracy|e2e"
    r"|run|runs|running|tests?|testing|results?|models|suite|mode|dtype|precision|category)\b"
)
_BANNER = re.compile(r"==|--+ |\*\*|summary for ", re.IGNORECASE)
# A line with none of these is no heading.
HEADING_WORDS = (
    *("float", "f16", "fp16", "fp32", "fp8", "int8", "int4"),
    *("train", "infer", "timm", "hugging", "torchbench"),
)
HEADING_MARKS = ("#", "==", "-- ", "**")
_DTYPE_COLUMNS = ("dtype", "precision", "data_type", "datatype")
LABEL_COLUMNS = (
    *("suite", "mode", *_DTYPE_COLUMNS),
    *("category", "label", "config", "scenario", "profile", "tag"),
)
BLANK = ("", "nan", "n/a", "na", "none", "null", "-")
# Not fp64, which is the harness's word for its reference.
_OTHER_DTYPE = re.compile(r"\b(?:amp|u?int[48]|(?:mx|nv)?fp[468]|float(?:4|8|64)|tf32)\b")


class Labels(NamedTuple):
    """What the file itself says about how a model was run."""

    suite: str | None = None
    mode: Mode | None = None
    dtype: Dtype | None = None
    # Whatever else it says, by column, which may or may not make this another kind of run.
    other: tuple[tuple[str, str], ...] = ()

    @property
    def known(self) -> dict[str, Any]:
        fields = {"suite": self.suite, "mode": self.mode, "dtype": self.dtype}
        return {field: value for field, value in fields.items() if value}

    @property
    def other_dtype(self) -> str:
        """What they say of a dtype that no run has, such as `int8`, or `amp` of either kind."""
        words: list[str] = []
        for column, text in self.other:
            if column in _DTYPE_COLUMNS and text not in BLANK:
                words.append(text)
            elif column in (*LABEL_COLUMNS, "heading"):
                words += _OTHER_DTYPE.findall(text.replace("_", " "))
        if not words or (set(words) == {"amp"} and self.dtype in ("amp_bf16", "amp_fp16")):
            return ""
        return " ".join(dict.fromkeys(filter(None, [self.dtype, *words])))

    def agrees(self, labels: "Labels") -> bool:
        return all(labels.known.get(field, value) == value for field, value in self.known.items())

    def over(self, labels: "Labels") -> "Labels":
        """These, and from `labels` what these do not say."""
        other = dict(labels.other) | dict(self.other)
        return Labels(**(labels.known | self.known), other=tuple(sorted(other.items())))


def parse_label(text: str, column: str) -> Labels:
    """Such as `huggingface_amp_bf16_training`. One that names two dtypes gives none."""
    whole = rest = " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))
    found: dict[str, Any] = {}
    is_ambiguous = False
    for field, value, pattern in _SPELLINGS:
        rest, count = pattern.subn("", rest)
        if count:
            is_ambiguous |= field in found
            found[field] = None if field in found else value
    words = (whole if is_ambiguous else _FILLER.sub("", rest)).split()
    if "amp" in words:
        found["dtype"], words = None, whole.split()
    return Labels(**found, other=((column, " ".join(words)),) if words else ())


def parse_heading(text: str) -> Labels | None:
    """A line of labels alone, or a banner that has some. None for any other line."""
    if len(text) > _MAX_HEADING or not any(map(text.lower().__contains__, HEADING_WORDS)):
        return None
    labels = parse_label(text, "heading")
    unknown = _OTHER_DTYPE.sub("", dict(labels.other).get("heading", "")).strip()
    if (labels.known and _BANNER.match(text)) or (labels != Labels() and not unknown):
        return labels
    if not (text.startswith("#") or _BANNER.match(text)):
        return None
    # It may be a remark, which labels nothing, or a heading, which ends the one above.
    is_terse = labels.mode and labels.dtype and len(dict(labels.other)["heading"].split()) <= 2
    return labels if is_terse else Labels(other=labels.other)


def next_section(section: str, line: str) -> str:
    """A heading with no label may still set another kind of run apart, as `# freezing` does."""
    is_heading = len(line) <= _MAX_HEADING and (line.startswith("#") or _BANNER.match(line))
    if is_heading and (words := parse_label(line, "heading").other):
        return hashlib.sha256(ascii((section, words)).encode()).hexdigest()
    return section


def below(above: Labels, heading: Labels) -> Labels:
    """Headings nest, as a dtype's above each mode's. One with unknown words starts afresh."""
    is_whole = heading.other or (heading.mode and heading.dtype)
    if is_whole:
        return heading._replace(suite=heading.suite or above.suite)
    return heading.over(above)
