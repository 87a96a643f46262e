"""One case: two eager runs, the float64 reference, then each compiled run.

While every call gives the bits that it gave on main, the second eager run and the reference wait.
"""

from __future__ import annotations

import contextlib
import gc
import operator
from dataclasses import replace

import torch

from ..wire.events import Built, Compared, Envelope, Environment, FilesRead, LookedCloser, Reused
from ..wire.jobs import Measure, MeasureEnvelope, Recipe
from ..wire.links import INSIDE
from ..wire.paths import PATHS
from ..wire.sensitivity import Sensitivity
from ..wire.sources import source_of
from . import device as devices
from . import environment, fingerprint, heap
from .checks import (
    baked_values,
    blind_spots,
    eager_runs,
    envelope,
    quantization,
    references,
    saved_outputs,
)
from .checks.close_look import CloseLook
from .checks.further_calls import STAGE as CLOSE_LOOK
from .copies import copying, memory, snapshot
from .copies.snapshot import Snapshot
from .event_log import EventLog, FactoryMistake, NothingCompiled, some
from .example import Example
from .hooks import torch_internals
from .inside.compile import Compile
from .ranks.group import Group
from .runs import subject, transcript
from .runs.prepared import PreparedCase
from .runs.trial import Trial, named_inputs, numbered, of_call

EAGER, REFERENCE, COMPILED = "eager runs", "float64 reference", "compiled run"
MAX_NAMES = 1000
_USUAL_CAUSE = "Is TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE set?"
_OWNERS_CAUSE = (
    "Does the factory call what is compiled? A method such as `generate` goes round "
    "torch.compile(model), so compile in place with model.compile(), or compile that method."
)


def measure(job: Measure, events: EventLog) -> None:
    try:
        case = _begin(job.recipe, events)
        start = transcript.of_start(case)
        if job.known[:1] != (start,):
            _complete(case)
        for remaining in reversed(range(job.runs)):
            inside = (
                (case.ranks or Compile(case.device)) if PATHS[job.recipe.via].has_links else None
            )
            with inside.watching() if inside else contextlib.nullcontext():
                _compiled_run(job, case, inside, start, is_last=not remaining)
        print(f"Peak memory on {case.device}: {devices.peak_memory(case.device) >> 20} MiB")
    finally:
        events.send(FilesRead(tuple(fingerprint.loaded_files())))


def measure_envelope(job: MeasureEnvelope, events: EventLog) -> None:
    case = prepare(job.recipe, events)
    events.send(Envelope(envelope.of_floats(case, case.main_call)))


def prepare(recipe: Recipe, events: EventLog) -> PreparedCase:
    case = _begin(recipe, events)
    _complete(case)
    return case


def _begin(recipe: Recipe, events: EventLog) -> PreparedCase:
    with events.stage("building the model"), events.step("build"):
        may_have_ranks = recipe.parallel or source_of(recipe.model).is_users
        ranks = Group(recipe) if may_have_ranks else None
        example = _build(recipe, events)
        if ranks and (recipe.parallel or example.parallelize):
            example = ranks.join(example, events.scratch)
        elif ranks:
            ranks.processes.close()
        cpu = torch.device("cpu")
        buffers = snapshot.take(example.model.named_buffers(), cpu)
        weights = snapshot.take(example.model.named_parameters(), cpu) | buffers
        inputs: Snapshot = {}
        initial: Snapshot = {}
        for number, arguments in numbered(example.inputs):
            inputs |= of_call(snapshot.take(named_inputs(arguments), cpu), number)
            initial |= of_call(buffers, number)
        own_dtype = None if recipe.dtype else subject.own_dtype(example)
        built = Built(snapshot.digest(weights), snapshot.digest(inputs), own_dtype)
        events.send(built)
        del weights
    if recipe.training:
        # The rule is given every buffer then, but would fail one that holds NaN by design.
        initial = {name: each for name, each in initial.items() if snapshot.has_nan(each)}
    else:
        initial |= inputs
    if own_dtype:
        recipe = replace(recipe, sensitivity=Sensitivity(own_dtype))
    if example.is_scripted:
        recipe = replace(recipe, optimizer=None)
    case = PreparedCase(recipe, events, example, built, initial, eager=[])
    case.ranks = ranks if example.has_ranks else None
    with events.stage(EAGER):
        eager_runs.run_first(case)
        heap.keep_if_small(devices.peak_memory(cpu), devices.free_memory(cpu))
        if PATHS[recipe.via].bakes_values:
            baked_values.choose_other_inputs(case)
    return case


def _complete(case: PreparedCase) -> None:
    with case.events.stage(EAGER):
        eager_runs.run_second(case)
    with case.events.stage(REFERENCE):
        references.run_references(case)
        quantization.measure_loss(case)
    case.is_complete = True


def _build(recipe: Recipe, events: EventLog) -> Example:
    runs_user_code = recipe.setup or source_of(recipe.model).is_users
    files: set[str] = set()
    facts: dict[str, str] = {}
    try:
        with fingerprint.watching_reads(files) if runs_user_code else contextlib.nullcontext():
            environment.configure(recipe)
            example = subject.build(recipe)
            facts = example.facts
            return example
    finally:
        events.send(Environment(environment.describe(torch.device(recipe.device)) | facts))
        events.send(FilesRead((*files, *fingerprint.loaded_files())))


def _compiled_run(
    job: Measure, case: PreparedCase, inside: Compile | None, start: str, is_last: bool
) -> None:
    events, uses_dynamo = case.events, PATHS[case.recipe.via].uses_dynamo
    with events.stage(COMPILED), events.step("compiled_run"):
        torch_internals.reset()
        trial = case.trial("compiled")
        compiled, coverage = trial.run(), trial.coverage
        if uses_dynamo and not (coverage.graphs or coverage.suppressed):
            raise NothingCompiled(
                coverage.reason,
                _OWNERS_CAUSE if case.subject.compile or case.subject.step else _USUAL_CAUSE,
            )
        marked = map(torch_internals.marked_dynamic, copying.tensors_of(case.subject.inputs))
        case.is_dynamic = bool(case.recipe.dynamic or coverage.is_dynamic or any(marked))
        if trial.foreign_weights > case.foreign_weights:
            raise FactoryMistake(
                f"{case.recipe.model} has a `compile` whose result trains other parameters than "
                "those of the model that it is given. Compile that model, and not a copy."
            )
    with events.stage("comparing"), events.step("comparison"):
        hashes = (start, transcript.of_calls(compiled))
        compared = _observe(job, case, trial, compiled)
        names = list(operator.or_(*case.sides(compiled)))
        compared = replace(
            compared,
            own_backend=coverage.backend if case.subject.compile else None,
            compiled_operators=coverage.operators if uses_dynamo else None,
            blind_spots=tuple(blind_spots.find(case, names, coverage if uses_dynamo else None)),
        )
    look = CloseLook(case, trial)
    if not case.is_complete:
        if hashes == job.known[:2]:
            with events.stage(CLOSE_LOOK):
                look.calls.make_all_early()
            if (*hashes, look.calls.hash) == job.known:
                events.send(Reused(replace(compared, torch_seconds=_torch_seconds(events))))
                return
        _complete(case)
    with events.stage("comparing"), events.step("comparison"):
        compared = _with_figures(compared, case, compiled)
    events.send(replace(compared, torch_seconds=_torch_seconds(events)))
    if case.eager_differs:
        # No run can be held against another, but a graph's links need no eager.
        with events.stage(INSIDE):
            links = tuple(inside.check_graphs() if inside else ())
        events.send(LookedCloser(_torch_seconds(events), links=links))
        return
    with events.stage(CLOSE_LOOK):
        if is_last:
            # Each trial collects garbage, and would scan all that tracing has left behind.
            gc.collect()
            gc.freeze()
        look.examine_protocol(compiled, compared.tensors)
        extends = look.main_call == "judged" and case.exact_runs and case.exact is case.reference
        # What follows runs the reference beside the compiled model, which is the peak of memory.
        del compiled
        if is_last:
            case.eager, case.reference, case.exact = [], None, None
        look.examine_further_calls(has_links=inside is not None)
        hashes_of_all = (*hashes, look.calls.hash)
    if inside and not look.error:
        with events.stage(INSIDE):
            look.examine_links(inside)
    with events.stage(CLOSE_LOOK):
        look.settle()
    events.send(
        LookedCloser(
            _torch_seconds(events),
            tensors=look.figures(whole_main_call=not extends),
            main_call=look.main_call,
            extends_tensors=extends,
            unfinished=tuple(look.unfinished),
            error=look.error,
            error_call=look.error_call,
            sizes=tuple(look.calls.sizes) if case.is_dynamic else None,
            call_hashes=hashes_of_all,
            links=tuple(look.links),
            side_effects=tuple(look.side_effects),
            left_out=tuple(blind_spots.left_out(case, look.calls.unvaried, look.uncompared)),
            wrong_uncompiled=tuple(look.wrong_uncompiled)[:MAX_NAMES] if case.ranks else None,
        )
    )


def _torch_seconds(events: EventLog) -> float:
    """Since this was last asked."""
    return sum(
        events.seconds.pop(each, 0) for each in (EAGER, REFERENCE, COMPILED, CLOSE_LOOK, INSIDE)
    )


def _with_figures(compared: Compared, case: PreparedCase, compiled: list[Snapshot]) -> Compared:
    tensors = first_call = tuple(case.compare(compiled))
    if case.recipe.training:
        first_call = ()
    elif not case.repeats or snapshot.differing(compiled[0], compiled[-1]):
        first_call = tuple(case.compare(compiled, 0))
    quantized = quantization.with_compiled(case, compiled[-1])
    return replace(compared, tensors=tensors, first_call=first_call, quantization=quantized)


def _observe(job: Measure, case: PreparedCase, trial: Trial, compiled: list[Snapshot]) -> Compared:
    """All that needs no reference. None of it is ever reused."""
    last = case.judged(compiled[-1])
    compared = Compared(
        tensors=(),
        first_call=(),
        outputs_hash=snapshot.digest(last),
        graph_breaks=trial.coverage.graph_breaks,
        folded_convs=trial.coverage.folded_convs,
        cudagraph_skips=trial.coverage.cudagraph_skips,
        aliases=memory.changed_aliases(case.eager_layout, trial.layout, case.recipe),
        warnings=case.warnings,
    )
    if strided := memory.changed_strides(case.eager_layout, trial.layout):
        warning = f"The strides of {some(strided)} are not eager's, so `view` may fail on it."
        compared = replace(compared, warnings=(*compared.warnings, warning))
    if case.has_own_compile and not case.subject.compile:
        warning = f"Its own compile was not checked, since `via: {case.recipe.via}` replaces it."
        compared = replace(compared, warnings=(*compared.warnings, warning))
    if not case.recipe.training and environment.eager_is_exact(case.recipe):
        changed, expected = (snapshot.differing(s[0], s[-1]) for s in (compiled, case.eager))
        if unexpected := [name for name in changed if name not in expected]:
            warning = f"The first compiled call and the second differ in {some(unexpected)}."
            compared = replace(compared, warnings=(*compared.warnings, warning))
    for file, what in job.compare_outputs.items():
        if differing := saved_outputs.differing(last, file):
            difference = f"Differs from {what} in {some(differing)}."
            compared = replace(compared, bitwise_difference=difference)
    for file in job.save_outputs:
        saved_outputs.save(last, file)
    return compared
