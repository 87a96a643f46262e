"""From a request to the list of cases to measure."""

import hashlib
import re
from dataclasses import dataclass, field

from accuracy_bot.judge.compare import reason_for
from accuracy_bot.records.config import AUTOMATIC_PROFILES, CONFIG_PATH, WATCHED, Config, Profile
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.results import Scope
from accuracy_bot.records.settings import Case, Dtype, Limits, Mode, Settings, profile_name
from accuracy_bot.runner.checkout import Checkout
from accuracy_bot.runner.request import Request
from accuracy_bot.wire.paths import PATHS
from accuracy_bot.wire.sources import NAME_FORMS, full_name, function_of, source_of


@dataclass(frozen=True)
class Task:
    case: Case
    settings: Settings
    limits: Limits
    accept_reason: str | None = field(default=None, repr=False)
    # An experiment, whose backend is to replace that of a model's own compile too.
    forces_backend: bool = field(default=False, repr=False)
    # A factory for which nobody has asked for a dtype.
    keeps_dtypes: bool = field(default=False, repr=False)
    # What to watch, in place of a model.
    command: str | None = field(default=None, repr=False)

    @property
    def has_ranks(self) -> bool:
        """As far as the settings tell. A factory's `parallelize` shows only once it is built."""
        return bool(self.settings.parallel or "ranks" in self.settings.model_fields_set)

    @property
    def slug(self) -> str:
        """A file name for this case."""
        name = f"{self.case.model}-{self.case.profile}"
        safe = re.sub(r"[^\w.-]+", "_", name.rpartition("/")[2], flags=re.ASCII)[-120:].lstrip(".-")
        return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


@dataclass(frozen=True)
class Selection:
    """The models and profiles of a run, which are known before the device is."""

    models: list[str]
    profiles: dict[str, tuple[Mode, Dtype]]
    forced: Profile
    scope: Scope

    def tasks(self, config: Config, device: str, target: str) -> list[Task]:
        cases = [
            Case(model=model, profile=name, target=target, device=device, mode=mode, dtype=dtype)
            for model in self.models
            for name, (mode, dtype) in self.profiles.items()
            if model not in config.commands
        ]
        cases += [
            Case(model=name, profile=WATCHED, target=target, device=device)
            for name in self.models
            if name in config.commands
        ]
        tasks = [
            Task(
                case,
                config.settings_for(case, self.forced),
                config.limits_for(case, self.forced),
                reason_for(case, config, "accept"),
                keeps_dtypes=source_of(case.model).is_users
                and case.dtype == "float32"
                and "dtype" not in config.stated_for(case, self.forced),
                command=config.commands.get(case.model),
            )
            for case in cases
        ]
        for task in tasks:
            _check_combination(task)
        return tasks


def _check_combination(task: Task) -> None:
    settings, path, label = task.settings, PATHS[task.settings.via], task.case.label
    if task.case.mode == "training" and (settings.quantize or not path.trains):
        what = "quantize" if settings.quantize else f"via: {settings.via}"
        raise InputError(
            f"{label}: `{what}` works only in inference. Move it to an inference profile."
        )
    if settings.parallel and (settings.quantize or not path.keeps_modules):
        raise InputError(f"{label}: `parallel` takes neither `quantize` nor `via`. Remove one.")
    if path.needs_caches and settings.determinism:
        raise InputError(
            f"{label}: `via: {settings.via}` needs the caches that `determinism` turns off. "
            "Use --save-outputs and --compare-outputs."
        )
    if not path.uses_dynamo and settings.compile_mode:
        raise InputError(
            f"{label}: `via: {settings.via}` takes no `compile_mode`. "
            "Use `max_autotune` or `inductor_options`."
        )


def select(request: Request, checkout: Checkout) -> Selection:
    config, forced = request.config, request.forced
    models = [_model_name(typed, config, checkout) for typed in request.models] or config.names
    if not models:
        raise InputError(
            "Nothing to measure. Name a model, as in `accuracy-bot run resnet18`, "
            f"or list `models` in {request.config_path or CONFIG_PATH}."
        )
    if forced.setup:
        forced = forced.model_copy(update={"setup": checkout.recorded_name(forced.setup)})
    profiles = _profiles(request)
    is_whole = profiles.keys() == config.suite_profiles().keys()
    if not (request.models or is_whole or WATCHED in request.profiles):
        models = config.models
    scope: Scope = "cases" if request.models else "suite" if is_whole else "profiles"
    return Selection(list(dict.fromkeys(models)), profiles, forced, scope)


def _model_name(typed: str, config: Config, checkout: Checkout) -> str:
    if (named := function_of(typed)) is None:
        if typed.endswith(".py") or not 0 < len(typed) <= 500:
            raise InputError(f"{typed[:200]!r}: give {NAME_FORMS}.")
        return full_name(typed, config.names)
    file, function = checkout.recorded_name(named[0]), named[1]
    # Where the config spells the path another way, its spelling lets its overrides match.
    for spelled in [*config.models, *(override.model for override in config.overrides)]:
        other_file, other_function = function_of(spelled) or ("", None)
        same = (checkout.root / other_file).resolve() == checkout.find(file)
        if other_function == function and same:
            return spelled
    return f"{file}:{function}"


def _profiles(request: Request) -> dict[str, tuple[Mode, Dtype]]:
    configured, forced = request.config.profiles, request.forced
    stated = forced.model_dump(include={"mode", "dtype"}, exclude_unset=True)
    names = list(request.profiles)
    if not names:
        ad_hoc = [profile_name(forced.mode, forced.dtype)]
        names = ad_hoc if stated else list(request.config.suite_profiles())
    profiles = {}
    for name in names:
        if name == WATCHED and name not in configured:
            continue
        if name in configured:
            mode, dtype = configured[name].mode, configured[name].dtype
        elif name in AUTOMATIC_PROFILES:
            mode, dtype = AUTOMATIC_PROFILES[name]
        elif (configured and not stated) or not 0 < len(name) <= 500:
            hint = did_you_mean(name, configured)
            raise InputError(f"--profile: {request.config_path} has no profile {name!r}. {hint}")
        else:
            mode, dtype = forced.mode, forced.dtype
        profiles[name] = (stated.get("mode", mode), stated.get("dtype", dtype))
    return profiles
