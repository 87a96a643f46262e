"""One case: two eager runs, the float64 reference, then each compiled run."""

from __future__ import annotations

import contextlib
import traceback
from typing import Any

import torch

from . import device as devices
from . import environment, figures, fingerprint, further_inputs, private, saved_outputs, snapshot
from .bench import Bench
from .events import Events, Stop, describe, is_out_of_memory
from .subject import Subject, build
from .trial import ITERATIONS, named_inputs

EAGER, REFERENCE, COMPILED = "eager runs", "float64 reference", "compiled run"
FURTHER = "further inputs"


def measure(job: dict[str, Any], events: Events) -> None:
    try:
        bench = prepare(job, events)
        for remaining in reversed(range(job["settings"]["runs"])):
            events.send("attempt", _compiled_attempt(bench, is_last=not remaining))
    finally:
        events.send("files", {"paths": fingerprint.loaded_files()})


def prepare(job: dict[str, Any], events: Events) -> Bench:
    device = torch.device(job["device"])
    with events.stage("building the model"), events.failing_as("model_fail_to_load"):
        subject = _build(job, events, device)
        cpu = torch.device("cpu")
        inputs = snapshot.take(named_inputs(subject.inputs), cpu)
        buffers = snapshot.take(subject.model.named_buffers(), cpu)
        weights = snapshot.take(subject.model.named_parameters(), cpu) | buffers
        hashes = {"weights_hash": snapshot.digest(weights), "inputs_hash": snapshot.digest(inputs)}
        del weights
    events.send("facts", {"environment": environment.describe(device), **hashes})
    initial = inputs | buffers if job["settings"]["mode"] == "inference" else {}
    bench = Bench(job, events, device, subject, initial, eager=[])
    with events.stage(EAGER):
        _run_eager_twice(bench)
    with events.stage(REFERENCE):
        _run_reference(bench)
    return bench


def _build(job: dict[str, Any], events: Events, device: torch.device) -> Subject:
    runs_user_code = job["settings"]["setup"] or ".py:" in job["model"]
    files: set[str] = set()
    try:
        with fingerprint.watching_reads(files) if runs_user_code else contextlib.nullcontext():
            environment.configure(job["settings"], device, job["compile_threads"])
            return build(job)
    except Exception as error:
        facts = {
            "environment": environment.describe(device),
            "weights_unavailable": type(error).__name__ == "WeightsUnavailable",
        }
        events.send("facts", facts)
        if is_out_of_memory(error):
            events.send("out_of_memory", {})
        raise
    finally:
        events.send("files", {"paths": [*files, *fingerprint.loaded_files()]})


def _run_eager_twice(bench: Bench) -> None:
    with bench.events.failing_as("eager_1st_run_fail", "eager_1st_run_OOM"):
        bench.eager = bench.trial("eager").run()
        if _has_no_output(bench) and not bench.rows(bench.eager):
            raise ValueError("the model returns nothing and changes nothing, so nothing is checked")
    with bench.events.failing_as("eager_2nd_run_fail", "eager_2nd_run_OOM"):
        first, second = bench.eager[-1], bench.trial("eager").run()[-1]
    tolerance = 0.0 if devices.eager_is_exact(bench.device) else bench.job["limits"]["tolerance"]
    differing = [
        name
        for name in snapshot.differing(first, second)
        if figures.describe(None, first.get(name), second.get(name)).get("close_at", torch.inf)
        > tolerance
    ]
    error = f"Two eager runs differ in {_some(differing)}." if differing else None
    # In float32, NaN equals nothing, not even itself in a second run.
    if not error and bench.job["settings"]["dtype"] == "float32":
        with_nan = [name for name, leaf in first.items() if _has_nan(leaf, name, bench)]
        error = f"Eager gives NaN in {_some(with_nan)}." if with_nan else None
    if error:
        bench.events.send("facts", {"eager_runs_differ": True, "error": error})
        limits = bench.job["limits"]
        if not (limits["eager_not_deterministic"] or limits["non_deterministic"]):
            bench.events.send("attempt", {"status": "eager_two_runs_differ"})
            raise Stop


def _has_no_output(bench: Bench) -> bool:
    return bench.eager[-1].keys() <= bench.initial.keys()


def _has_nan(leaf: Any, name: str, bench: Bench) -> bool:
    is_nan = isinstance(leaf, torch.Tensor) and bool(leaf.isnan().any())
    return is_nan and not snapshot.identical(leaf, bench.initial.get(name))


def _run_reference(bench: Bench) -> None:
    # If eager's second call repeated its first, so would the reference's, at far greater cost.
    repeats = len(bench.eager) > 1 and not snapshot.differing(*bench.eager)
    try:
        reference = bench.trial("reference").run(iterations=1 if repeats else ITERATIONS)
    except Exception as error:
        traceback.print_exc()
        if is_out_of_memory(error):
            bench.events.send("out_of_memory", {})
        reason = describe(error).partition("\n")[0]
        warning = f"The float64 reference did not run, so cosine similarity was used ({reason})."
        bench.events.send("facts", {"no_reference": True, "warnings": [warning]})
    else:
        bench.reference = reference


def _compiled_attempt(bench: Bench, is_last: bool) -> dict[str, Any]:
    events, job = bench.events, bench.job
    with events.stage(COMPILED), events.failing_as("fail_to_run", "OOM"):
        private.reset()
        trial = bench.trial("compiled")
        compiled = trial.run()
        if not private.graphs_captured() and job["settings"]["via"] != "aot_inductor":
            raise RuntimeError(
                "torch.compile captured no graph, so eager would be compared with itself. "
                "Is TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE set?"
            )
    attempt: dict[str, Any] = {"status": "pass", "complete": True, **private.counters()}
    with events.stage("comparing"), events.failing_as("infra_error"):
        attempt["tensors"] = bench.rows(compiled)
        attempt["outputs_hash"] = snapshot.digest(compiled[-1])
        if len(compiled) > 1:
            changed = snapshot.differing(*compiled)
            expected = snapshot.differing(*bench.eager)
            attempt["first_call"] = (
                bench.rows(compiled, 0) if changed or expected else attempt["tensors"]
            )
            if unexpected := [name for name in changed if name not in expected]:
                attempt["warnings"] = [
                    f"The first compiled call and the second differ in {_some(unexpected)}."
                ]
        for file, what in job.get("compare_outputs", {}).items():
            if differing := saved_outputs.differing(compiled[-1], file):
                attempt["status"] = "not_bitwise_equivalent"
                attempt["error"] = f"Differs from {what} in {_some(differing)}."
        for file in job.get("save_outputs", ()):
            saved_outputs.save(compiled[-1], file)
    # Further inputs run the reference beside the compiled model, which is the peak of memory.
    del compiled
    trial.model.zero_grad(set_to_none=True)
    if is_last:
        bench.eager, bench.reference = [], None
    with events.stage(FURTHER):
        further_inputs.settle_doubts(bench, trial, attempt["tensors"])
    attempt["torch_seconds"] = sum(
        events.seconds.pop(stage, 0) for stage in (EAGER, REFERENCE, COMPILED, FURTHER)
    )
    return attempt


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
