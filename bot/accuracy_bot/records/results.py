"""Results: the plan of a run, and every attempt that it made."""

import uuid
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, model_validator

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.settings import Case, Limits, Name, Settings
from accuracy_bot.records.tensors import Count, TensorTable
from accuracy_bot.records.validation import Record
from accuracy_bot.wire.events import (
    Alias,
    BlindSpot,
    FloatName,
    OtherSize,
    Quantization,
    SideEffect,
)
from accuracy_bot.wire.figures import CallName
from accuracy_bot.wire.links import Link, LinkFigures
from accuracy_bot.wire.statuses import Status

RESULTS_FORMAT = 3
MAX_ALIASES = 100
Text = Annotated[str, Field(max_length=20_000)]
Scope = Literal["import", "cases", "profiles", "suite"]
Cause = Literal["bug", "rounding", "undetermined", "not_reproduced"]
CHECK_WORDS = {
    "judged": "The search for findings",
    "other_values": "The call with other values",
    "odd_size": "The call at an odd size",
    "even_size": "The call at an even size",
    "small_size": "The call at a small size",
    "size_one": "The call at a size of one",
    "further_inputs": "The check on further inputs",
    "envelope": "The comparison with rounding",
}


def new_id() -> str:
    return uuid.uuid4().hex


class UnfinishedCheck(Record):
    check: Name
    call: CallName | None = None
    reason: Text
    is_refused: bool = False
    """The model takes none of the inputs that the check made up."""

    @property
    def sentence(self) -> str:
        return f"{CHECK_WORDS.get(self.check, CHECK_WORDS['judged'])} did not finish: {self.reason}"


class CloseLook(Record):
    """What was measured beyond PyTorch's protocol."""

    tensors: TensorTable = Field(default_factory=TensorTable)
    """Of each call, the tensors that stand out and the one with the highest ratio."""
    main_call: CallName = "judged"
    extends_tensors: bool = True
    """The attempt's `tensors` has the rest of the main call. If not, all of it is here."""
    unfinished: Annotated[tuple[UnfinishedCheck, ...], Field(max_length=100)] = ()
    error: Text | None = None
    """How the compiled model failed on other values, or at the size that `error_call` names."""
    error_call: CallName | None = None
    sizes: Annotated[tuple[OtherSize, ...], Field(max_length=10)] | None = None
    """The other sizes that ran, if the compile is dynamic."""
    links: Annotated[tuple[LinkFigures, ...], Field(max_length=3)] | None = None
    """Those that this way of compiling has. None if the release that measured it had none."""
    side_effects: Annotated[tuple[SideEffect, ...], Field(max_length=20)] = ()
    left_out: Annotated[tuple[Text, ...], Field(max_length=20)] = ()
    """What was changed or left out in order to measure it."""
    wrong_uncompiled: Annotated[tuple[Text, ...], Field(max_length=1000)] | None = None
    """The values that its ranks get wrong with no compiler. None if it has no ranks."""

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(each.sentence for each in self.unfinished))


class Expected(Record):
    """What another tool's checker held an imported attempt against."""

    status: Status
    graph_breaks: Count | None = None


class Watched(Record):
    """What a watched command did with one function, or with all."""

    command: Text
    graphs: Count = 0
    whole_graphs: Count = 0
    """Those of which both links left nothing out."""
    calls: Count = 0
    checked_calls: Count = 0


class Attempt(Record):
    """One measurement of a case. Whatever an imported file does not state is None."""

    id: Name = Field(default_factory=new_id)
    case: Case
    status: Status
    """The status under `limits`."""
    commit: Name | None = None
    created: AwareDatetime | None = None
    settings: Settings | None = None
    limits: Limits | None = None
    environment: dict[Name, Text] = Field(default_factory=dict)
    weights_hash: Name | None = None
    inputs_hash: Name | None = None
    outputs_hash: Name | None = None
    call_hashes: Annotated[tuple[Name, ...], Field(max_length=10)] = ()
    """Of all that the figures depend on: up to eager's calls, the compiled ones, and the rest."""
    reused: bool = False
    """The figures are the baseline's, whose `call_hashes` this attempt matched."""
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    torch_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """The part of `seconds` spent compiling and running the model."""
    error: Text | None = None
    log: Text | None = None
    warnings: list[Text] = Field(default_factory=list)
    weights_unavailable: bool = False
    no_reference: bool = False
    """The float64 run failed, so the cosine rule applies."""
    eager_runs_differ: bool = False
    folded_convs: Count = 0
    graph_breaks: Count | None = None
    cudagraph_skips: Count | None = None
    """How often Inductor was asked for a CUDA graph and made none, if it ever was."""
    complete: bool = False
    """`tensors` holds every tensor. False for an import, a summary or a crash."""
    tensors: TensorTable = Field(default_factory=TensorTable)
    first_call: TensorTable = Field(default_factory=TensorTable)
    """In inference, the first compiled call. `tensors` is the second."""
    close_look: CloseLook | None = None
    aliases: Annotated[tuple[Alias, ...], Field(max_length=MAX_ALIASES)] = ()
    blind_spots: Annotated[tuple[BlindSpot, ...], Field(max_length=20)] = ()
    compiled_operators: Count | None = None
    """How many of the model's own operators Dynamo captured."""
    own_backend: Name | None = None
    """The backend of the model's own compile, which was used in place of the settings'."""
    own_dtype: FloatName | None = None
    """That of most of a factory's weights, where it was not cast."""
    quantization: Quantization | None = None
    watched: Watched | None = None
    """It has links, and no tensors."""
    expected: Expected | None = None
    suite: Name | None = None
    """The harness's suite that an imported model's bare name belongs to, where that is known."""
    series: Name | None = None
    """Imported attempts vote only with those of their series, which a file shows to be repeats."""
    accept_reason: Text | None = None

    @model_validator(mode="after")
    def _complete_means_measured(self) -> "Attempt":
        if self.complete and not (self.tensors and self.limits):
            raise ValueError("a complete attempt needs tensors and limits. Measure it again.")
        return self

    @property
    def has_figures(self) -> bool:
        return bool(self.tensors or (self.watched and self.watched.checked_calls))

    @property
    def dtype(self) -> str | None:
        """The precision that it ran in."""
        return self.own_dtype or self.case.dtype

    @property
    def is_imported(self) -> bool:
        """Another tool measured it, so its settings are unknown."""
        return self.settings is None


class Diagnosis(Record):
    """Why a case fails, as far as experiments could tell."""

    id: Name = Field(default_factory=new_id)
    case: Case
    cause: Cause
    backend: Name | None = None
    """The first backend that fails."""
    stage: Literal[Link, "custom operator", "parallel plan"] | None = None
    """The link that fails, or what of the user's own is wrong."""
    subsystem: Name | None = None
    operator: Name | None = None
    part_of: Name | None = None
    """The operator that the model called, where `operator` is a piece of it."""
    module: Name | None = None
    source: Name | None = None
    """FILE:LINE in the user's model."""
    remedy: dict[Literal["emulate_precision_casts", "freezing"], bool] = Field(default_factory=dict)
    """A setting that removes a rounding error."""
    evidence: list[Text] = Field(default_factory=list)
    script: Annotated[str, Field(max_length=1_000_000)] | None = None
    """Python source that reproduces the failure without this package."""


class Planned(Record):
    case: Case
    shard: Name | None = None
    expected_to_fail: bool | None = None
    """Another tool's checker says that it failed as expected, and not how."""


class Policy(Record):
    """The config's choices of what fails a run."""

    rule: Literal["strict", "pytorch"] = "strict"
    drift: Literal["warn", "fail"] = "warn"
    graph_breaks: Literal["warn", "fail"] = "warn"


class Results(Record):
    format: Literal[3] = 3
    scope: Scope = "cases"
    """What the plan covers: named cases, every model of some profiles, or the whole suite."""
    commit: Name | None = None
    policy: Policy | None = None
    """Where the run's config did not have the defaults."""
    plan: Annotated[list[Planned], Field(max_length=100_000)] = Field(default_factory=list)
    diagnoses: list[Diagnosis] = Field(default_factory=list)
    attempts: list[Attempt] = Field(default_factory=list)

    def by_case(self) -> dict[Case, list[Attempt]]:
        """Every planned or attempted case, in the order of the plan, with its attempts."""
        cases: dict[Case, list[Attempt]] = {planned.case: [] for planned in self.plan}
        for attempt in self.attempts:
            cases.setdefault(attempt.case, []).append(attempt)
        return cases


def merge(parts: Iterable[Results]) -> Results:
    """Join shards and reruns of one commit. Merging the same attempt twice changes nothing."""
    parts = list(parts)
    commits = sorted({part.commit for part in parts if part.commit})
    if len(commits) > 1:
        raise InputError(
            f"These results are from different commits ({commits[0][:12]} and {commits[1][:12]}), "
            "so they cannot vote together. Pass the older one as --baseline."
        )
    plan: dict[Case, Planned] = {}
    attempts: dict[str, Attempt] = {}
    for part in parts:
        for planned in part.plan:
            plan.setdefault(planned.case, planned)
        for attempt in part.attempts:
            first = attempts.setdefault(attempt.id, attempt)
            # An import may have had its suite from a file's name.
            if first is not attempt and first != attempt.model_copy(update={"suite": first.suite}):
                raise InputError(
                    f"Two different attempts of {attempt.case.label} have the id {attempt.id}. "
                    "One of the files was edited; use the original."
                )
    widest_first: tuple[Scope, ...] = ("suite", "import", "profiles")
    scopes = {part.scope for part in parts}
    return Results(
        scope=next((scope for scope in widest_first if scope in scopes), "cases"),
        commit=commits[0] if commits else None,
        policy=next((part.policy for part in parts if part.policy), None),
        plan=list(plan.values()),
        diagnoses=list({found.id: found for part in parts for found in part.diagnoses}.values()),
        attempts=list(attempts.values()),
    )
