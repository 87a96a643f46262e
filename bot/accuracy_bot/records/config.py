"""The repository's `.github/accuracy.yml`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.files import MIB, check_size, decode, read_bytes
from accuracy_bot.records.patterns import check_pattern, matches
from accuracy_bot.records.settings import (
    Case,
    Dtype,
    Limits,
    Mode,
    Name,
    Settings,
    profile_name,
    suite_limits,
)
from accuracy_bot.records.validation import Record, locate, validate
from accuracy_bot.records.yaml_text import Document, parse_yaml
from accuracy_bot.wire.sources import source_of

CONFIG_PATH = ".github/accuracy.yml"
CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 1 * MIB
SELECTORS = ("model", "profile", "target", "device", "mode", "dtype")
# The profile of a watched command, which runs as its author wrote it.
WATCHED = "watched"
AUTOMATIC_PROFILES = {
    profile_name(mode, dtype): (mode, dtype) for mode in get_args(Mode) for dtype in get_args(Dtype)
}


def device_name(typed: str) -> str:
    """A device as torch spells it."""
    name = typed.lower().replace("rocm", "cuda")
    if not re.fullmatch(r"cpu|(cuda|xpu)(:(0|[1-9][0-9]{0,3}))?", name):
        raise ValueError(f"unknown device. {did_you_mean(name, ['cpu', 'cuda', 'xpu'])}")
    return name


class Profile(Limits, Settings):
    """A named way to run, with the limits that its cases start from."""

    def stated(self) -> dict[str, Any]:
        """Only the values that were written down, without the defaults."""
        return self.model_dump(exclude_unset=True)


class Override(Profile):
    """Settings and limits for the cases that match. Here `mode` and `dtype` select cases."""

    model: Name
    """The model that this applies to."""
    profile: Name | None = None
    """Apply only under this profile."""
    device: Literal["cpu", "cuda", "xpu"] | None = None
    """Apply only on this kind of device. ROCm is `cuda`."""
    target: Name | None = None
    """Apply only on this target."""
    reason: Annotated[str, Field(max_length=2000)] | None = None
    """Why the override exists. Required with `accept`."""

    @model_validator(mode="after")
    def _accepting_needs_a_reason(self) -> "Override":
        if self.accept and not self.reason:
            raise ValueError("accepting a failure needs a reason. Add `reason: ...`.")
        return self

    def matches(self, case: Case) -> bool:
        return self.model == case.model and all(
            getattr(self, key) in (None, getattr(case, key))
            for key in SELECTORS
            if key in self.model_fields_set
        )

    def stated(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude={*SELECTORS, "reason"})


Patterns = Annotated[
    list[Annotated[str, Field(max_length=300), AfterValidator(check_pattern)]],
    Field(max_length=500),
]


class When(Record):
    """Which pull requests are measured. It is read from the default branch."""

    paths: Patterns = Field(default_factory=list)
    """Measure only a change to a file that matches, such as torch/_inductor/**."""
    paths_ignore: Patterns = Field(default_factory=list)
    """A change to files that match is no reason to measure."""
    labels: Annotated[list[Name], Field(max_length=100)] = Field(default_factory=list)
    """Wait until the pull request has one of these labels."""
    drafts: bool = True
    """With false, a draft waits until it is ready for review."""

    @field_validator("paths", "paths_ignore")
    @classmethod
    def _must_match_something(cls, patterns: list[str]) -> list[str]:
        if patterns and all(pattern.startswith("!") for pattern in patterns):
            raise ValueError("`!` only takes back an earlier pattern. Put one such as '**' first.")
        return patterns

    def covers(self, path: str) -> bool:
        """Whether a change to this file is a reason to measure."""
        return matches(self.paths or ["**"], path) and not matches(self.paths_ignore, path)


class Config(Record):
    """The models to measure, the ways to run them, and the exceptions."""

    version: Literal[1] = 1
    """The version of this file's format."""
    mention: Annotated[str, Field(pattern=r"^[@/][A-Za-z0-9][\w.\[\]-]{0,60}$")] = "@bot"
    """What a PR comment starts with to address the bot."""
    target: Name | None = None
    """A label for the kind of runner. The default is the device's name."""
    device: Annotated[str, AfterValidator(device_name)] | None = None
    """cpu, cuda, xpu, or one such as cuda:1. ROCm is `cuda`. A run stops if it is missing."""
    build: Annotated[str, Field(min_length=1, max_length=10_000)] | None = None
    """A shell command that builds another commit's checkout, for `compare` and `bisect`."""
    rule: Literal["strict", "pytorch"] = "strict"
    """`pytorch` fails only what PyTorch's rule fails, and turns findings into warnings."""
    drift: Literal["warn", "fail"] = "warn"
    """Whether a case that passes, but is far less accurate than on main, fails the report."""
    graph_breaks: Literal["warn", "fail"] = "warn"
    """Whether a case with more graph breaks than on main fails the report."""
    when: Annotated[When, BeforeValidator(lambda value: {} if value is None else value)] = Field(
        default_factory=When
    )
    """Which pull requests are measured. By default, all."""
    models: Annotated[list[Name], Field(max_length=5000)] = Field(default_factory=list)
    """timm names, hf:NAME, torchbench:NAME, or factories as path/to/file.py:function."""
    commands: Annotated[
        dict[
            Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")],
            Annotated[str, Field(min_length=1, max_length=4000)],
        ],
        Field(max_length=500),
    ] = Field(default_factory=dict)
    """Shell commands by name. Each is run once, and whatever it compiles is checked."""
    profiles: Annotated[
        dict[Name, Annotated[Profile, BeforeValidator(lambda value: value or {})]],
        Field(max_length=100),
    ] = Field(default_factory=dict)
    """Every model runs under every profile. With none, it runs in float32 inference."""
    overrides: list[Override] = Field(default_factory=list)
    """Exceptions for single models. Where two set the same key, the later one wins."""

    @field_validator("models", "commands", "profiles", "overrides", mode="before")
    @classmethod
    def _allow_empty_section(cls, value: object, info: Any) -> object:
        if value is None:
            return {} if info.field_name in ("commands", "profiles") else []
        return value

    @property
    def names(self) -> list[str]:
        """All that the suite measures."""
        return [*self.models, *self.commands]

    def suite_profiles(self) -> dict[str, Profile]:
        return self.profiles or {profile_name("inference", "float32"): Profile()}

    def overrides_for(self, case: Case) -> list[Override]:
        return [override for override in self.overrides if override.matches(case)]

    def stated_for(self, case: Case, forced: Profile | None = None) -> dict[str, Any]:
        """What the profile, the overrides and last `forced` say about a case."""
        layers = [self.profiles.get(case.profile or ""), *self.overrides_for(case), forced]
        values: dict[str, Any] = {}
        for stated in (layer.stated() for layer in layers if layer):
            options = values.get("inductor_options", {}) | stated.get("inductor_options", {})
            values |= stated | {"inductor_options": options}
        return values

    def settings_for(self, case: Case, forced: Profile | None = None) -> Settings:
        identity = case.model_dump(include={"mode", "dtype"}, exclude_none=True)
        values = source_of(case.model).defaults_for(case.model) | self.stated_for(case, forced)
        return Settings(**_only(Settings, values | identity))

    def limits_for(
        self, case: Case, forced: Profile | None = None, start: Limits | None = None
    ) -> Limits:
        start = start or suite_limits(case)
        return start.model_copy(update=_only(Limits, self.stated_for(case, forced)))


def load_config(path: Path) -> Config:
    return parse_config(read_bytes(path, MAX_CONFIG_BYTES), str(path))


def parse_config(data: bytes, source: str) -> Config:
    check_size(len(data), MAX_CONFIG_BYTES, source)
    document = parse_yaml(decode(data, source), source)
    if document.data is None:
        raise InputError(f"{source}: the file is empty. Start with `models: [resnet18]`.")
    version = document.data.get("version") if isinstance(document.data, dict) else None
    if isinstance(version, int) and version > CONFIG_VERSION:
        raise InputError(
            f"{source}: written for a newer config version than {CONFIG_VERSION}, "
            "which this release reads. Upgrade accuracy-bot."
        )
    config = validate(Config, document.data, source, document.line_of)
    _check_references(config, document, source)
    return config


def _check_references(config: Config, document: Document, source: str) -> None:
    def refuse(message: str, *place: str | int) -> InputError:
        return InputError(f"{locate(source, place, document.line_of(place))}: {message}")

    seen = set()
    for index, model in enumerate(config.models):
        if model in seen:
            raise refuse(f"{model!r} is listed twice. Remove one.", "models", index)
        seen.add(model)
    for name in seen.intersection(config.commands):
        raise refuse(f"{name!r} is a model's name too. Choose another.", "commands", name)
    for name, profile in config.profiles.items():
        if profile.accept:
            message = "a failure is accepted per model. Move this to an override, with a reason."
            raise refuse(message, "profiles", name, "accept")
    known = {*config.profiles, *AUTOMATIC_PROFILES, WATCHED, None}
    for index, override in enumerate(config.overrides):
        if config.profiles and override.profile not in known:
            hint = did_you_mean(str(override.profile), config.profiles)
            raise refuse(f"no profile {override.profile!r}. {hint}", "overrides", index, "profile")


def _only(kind: type[Record], values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in kind.model_fields}
