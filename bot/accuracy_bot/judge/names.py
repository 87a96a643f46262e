"""Gives imported cases the names that the config and our own runs have for them."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Attempt, Planned, Results
from accuracy_bot.records.settings import Case
from accuracy_bot.wire.sources import SOURCES, TIMM, bare_name, full_name, source_of

Item = TypeVar("Item", Attempt, Planned)


def known_names(sides: Iterable[Results], config: Config | None) -> set[str]:
    """Only our own runs name a target."""
    names = {case.model for side in sides for case in side.by_case() if case.target}
    return names | ({*config.names, *(o.model for o in config.overrides)} if config else set())


def own_name(attempt: Attempt) -> str:
    """The name under which `run` measures this model."""
    model = attempt.case.model
    prefix = next((each.prefix for each in SOURCES if each.suite == attempt.suite), "")
    return prefix + model if source_of(model) is TIMM else model


def suites_of(results: Results) -> dict[Case, str]:
    """An import may not know a model's suite. Our own names always say it."""
    return {
        each.case: suite
        for each in results.attempts
        if (suite := each.suite if each.is_imported else source_of(each.case.model).suite)
    }


def with_full_names(results: Results, known: Collection[str]) -> Results:
    if all(bare_name(name) == name for name in known):
        return results
    # timm and TorchBench both have a resnet18, so an import that names its suite goes by that.
    stated = {each.case: own_name(each) for each in results.attempts if each.suite}

    def renamed(item: Item) -> Item:
        case = item.case
        name = stated.get(case) or full_name(case.model, known)
        if case.target or name not in known:
            return item
        return item.model_copy(update={"case": case.model_copy(update={"model": name})})

    plan = [renamed(each) for each in results.plan]
    attempts = [renamed(each) for each in results.attempts]
    return results.model_copy(update={"plan": plan, "attempts": attempts})
