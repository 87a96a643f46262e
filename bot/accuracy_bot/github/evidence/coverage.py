"""What the config asks for and a pull request's runs never planned."""

from collections.abc import Sequence

from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Results
from accuracy_bot.records.settings import Case
from accuracy_bot.report.wording import count


def left_out(config: Config, results: Results) -> list[Case]:
    """Each absent model, with no profile, and each absent profile of the other models."""
    # An import comes from another tool's suite, which the config does not describe.
    if results.scope == "import":
        return []
    cases = results.by_case()
    models = {case.model for case in cases}
    # Targets may share the profiles out among them.
    planned = {(case.model, case.profile) for case in cases}
    machines = {(case.target, case.device) for case in cases}

    def is_skipped(model: str, name: str) -> bool:
        profile = config.profiles[name]
        case = Case(model=model, profile=name, mode=profile.mode, dtype=profile.dtype)
        return all(
            config.limits_for(case.model_copy(update={"target": target, "device": device})).skip
            for target, device in machines
        )

    return [Case(model=model) for model in config.names if model not in models] + [
        Case(model=model, profile=name)
        for model in config.models
        for name in config.profiles
        if model in models and (model, name) not in planned and not is_skipped(model, name)
    ]


def describe_left_out(cases: Sequence[Case]) -> list[str]:
    problems = []
    if models := [case.model for case in cases if case.profile is None]:
        problems.append(
            f"The run left out {count(len(models), 'configured model')}, such as {models[0]}."
        )
    if profiled := [case for case in cases if case.profile]:
        profiles = count(len({case.profile for case in profiled}), "configured profile")
        problems.append(
            f"The run left out {profiles} in {count(len(profiled), 'case')}, such as "
            f"{profiled[0].label}. Check the workflow's arguments for --profile, --mode or --dtype."
        )
    return problems
