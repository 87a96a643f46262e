"""Which cases `export` writes, and what it may say about each."""

from collections.abc import Sequence
from typing import NamedTuple

from accuracy_bot.harness.entry import mode_in_name
from accuracy_bot.harness.suites import suite_in_name
from accuracy_bot.judge.evidence import recorded_limits
from accuracy_bot.judge.status import Outcome, as_recorded
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.records.settings import UNNAMED, Case
from accuracy_bot.wire.paths import DEFAULT_VIA
from accuracy_bot.wire.sources import Source, bare_name, source_of
from accuracy_bot.wire.statuses import VOTING


class Chosen(NamedTuple):
    case: Case
    attempts: list[Attempt]
    # None if the case was planned and never measured.
    outcome: Outcome | None


def choose(results: Results, source: str, profile: str | None, target: str | None) -> list[Chosen]:
    """The cases for the file `source`, whose name may hold a mode and a suite.

    They have the harness's bare names, and skipped ones are left out.
    """
    cases = results.by_case()
    if not cases:
        raise InputError(f"{source}: not written, since the results hold no case. Measure again.")
    for option, wanted, fields in (
        ("--profile", profile, ["profile"]),
        ("--target", target, ["target", "device"]),
    ):
        if wanted is not None:
            known = {getattr(case, field) for case in cases for field in fields} - {None}
            if wanted not in known:
                hint = did_you_mean(wanted, sorted(known)) if known else "Leave the option out."
                raise InputError(f"{option} {wanted}: no case in the results has it. {hint}")
            cases = {
                case: attempts
                for case, attempts in cases.items()
                if wanted in (getattr(case, field) for field in fields)
            }
    if mode := mode_in_name(source):
        cases = {case: attempts for case, attempts in cases.items() if case.mode in (None, mode)}
        if not cases:
            raise InputError(
                f"{source}: its name says {mode}, and none of the chosen cases is. "
                f"Give results of {mode}, or another file."
            )
    suite = suite_in_name(source)
    if suite and any(bare_name(case.model) != case.model for case in cases):
        cases = {case: attempts for case, attempts in cases.items() if _fits(case, suite)}
        if not cases:
            raise InputError(
                f"{source}: its name says {suite.suite}, and none of the chosen cases is of that "
                "suite. Give other results, or another file."
            )
    return [
        Chosen(
            case.model_copy(update={"model": bare_name(case.model)}),
            attempts,
            as_recorded(attempts),
        )
        for case, attempts in cases.items()
        if not (attempts and all(recorded_limits(attempt).skip for attempt in attempts))
    ]


def is_named(chosen: Chosen) -> bool:
    return not chosen.case.model.startswith(UNNAMED)


def only_one(group: Sequence[Chosen], source: str) -> Chosen:
    if len(group) == 1:
        return group[0]
    ways = [_way(chosen.case) for chosen in group[:6]]
    raise InputError(
        f"{source}: has one status for {group[0].case.model}, and the results have {len(group)} "
        f"({', '.join(ways)}). Choose with --profile or --target, or name the suite in the "
        "file's name."
    )


def harness_graph_breaks(attempt: Attempt) -> int | None:
    """The count, where it is the one that PyTorch's harness would give.

    In training the harness also counts breaks in its own step, around `backward` and the optimiser.
    """
    if attempt.is_imported:
        return attempt.graph_breaks
    settings = attempt.settings
    is_same_step = settings and settings.mode == "inference" and settings.via == DEFAULT_VIA
    return attempt.graph_breaks if is_same_step and attempt.status in VOTING else None


def batch_size_of(attempt: Attempt) -> int | None:
    """An import states its own, and a TorchBench model may insist on one."""
    stated = attempt.environment.get("batch_size", "")
    if stated.isdecimal() and len(stated) < 20:
        return int(stated)
    return attempt.settings.batch_size if attempt.settings else None


def _fits(case: Case, suite: Source) -> bool:
    """A factory or an import may be of any suite."""
    return source_of(case.model) is suite or source_of(case.model).is_users or not case.target


def _way(case: Case) -> str:
    return " ".join(filter(None, [case.way, case.target or case.device])) or "unstated"
