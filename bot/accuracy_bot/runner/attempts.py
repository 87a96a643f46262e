"""Turns what a worker reported, or the way that it died, into attempts."""

import signal
from datetime import datetime, timezone
from typing import Any

from accuracy_bot import __version__
from accuracy_bot.judge.status import assess
from accuracy_bot.records.results import MAX_ALIASES, Attempt, CloseLook, UnfinishedCheck
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.reuse import with_figures_of
from accuracy_bot.runner.server import Finished
from accuracy_bot.wire import events
from accuracy_bot.wire.figures import OTHER_SIZES
from accuracy_bot.wire.links import INSIDE
from accuracy_bot.wire.machine_faults import MachineFault, fault_in
from accuracy_bot.wire.statuses import Status

_LAST_WORDS = 1200
# The status for an exception in each step, and for one that ran out of memory.
_WHEN_RAISED: dict[events.Step, tuple[Status, Status]] = {
    "build": ("model_fail_to_load", "model_fail_to_load"),
    "first_eager_run": ("eager_1st_run_fail", "eager_1st_run_OOM"),
    "second_eager_run": ("eager_2nd_run_fail", "eager_2nd_run_OOM"),
    "compiled_run": ("fail_to_run", "OOM"),
    "comparison": ("infra_error", "infra_error"),
}


def new_attempt(task: Task, commit: str | None, **fields: Any) -> Attempt:
    attempt = Attempt(
        case=task.case,
        settings=task.settings,
        limits=task.limits,
        commit=commit,
        accept_reason=task.accept_reason,
        created=datetime.now(timezone.utc).replace(microsecond=0),
        **fields,
    )
    return attempt.model_copy(update={"status": assess(attempt).status})


def read_attempts(
    task: Task,
    finished: Finished,
    commit: str | None,
    log: str,
    log_tail: str,
    main: Attempt | None = None,
) -> list[Attempt]:
    """`main` is the attempt whose figures the job was offered."""
    start = _before_compiling(task, finished, log)
    made: list[Attempt] = []
    for event in finished.events:
        if isinstance(event, events.LookedCloser):
            faults = filter(None, (each.machine_fault for each in event.unfinished))
            made[-1] = _blame_machine(_with_close_look(made[-1], event), next(faults, None))
        elif isinstance(event, events.Reused):
            attempt = _ended_by(event.compared, start)
            assert main and attempt
            made.append(with_figures_of(main, attempt))
        elif attempt := _ended_by(event, start):
            made.append(_blame_machine(attempt, _fault_behind(event, log_tail)))
    if not finished.of(events.Done):
        fault = _fault_of_death(finished, log_tail)
        death = _death(finished, log_tail[-_LAST_WORDS:])
        if made and made[-1].complete and not made[-1].close_look:
            made[-1] = _cut_short(made[-1], finished, death["error"], fault)
        else:
            made.append(start.model_copy(update=death))
        made[-1] = _blame_machine(made[-1], fault)
    shared = {"case", "settings", "limits", "commit", "created", "id", "seconds", "accept_reason"}
    seconds = finished.seconds / len(made)
    return [
        new_attempt(task, commit, seconds=seconds, **{k: v for k, v in each if k not in shared})
        for each in made
    ]


def ran_out_of_memory(finished: Finished) -> bool:
    errors: list[events.Raised | events.NoReference | events.Unfinished]
    errors = [*finished.of(events.Raised), *finished.of(events.NoReference)]
    errors += [each for look in finished.of(events.LookedCloser) for each in look.unfinished]
    return finished.killed_for_memory or any(each.out_of_memory for each in errors)


def _fault_behind(event: events.Event, log_tail: str) -> MachineFault | None:
    if not isinstance(event, events.Raised):
        return None
    # Triton lets the C compiler print its errors, and raises with only the exit status.
    is_mute = "returned non-zero exit status" in event.error
    return event.machine_fault or (fault_in(log_tail) if is_mute else None)


def _fault_of_death(finished: Finished, log_tail: str) -> MachineFault | None:
    """A change can cause a hang, a crash or a want of memory, so those are the case's own."""
    if finished.timed_out or finished.killed_for_memory:
        return None
    if finished.code in (-signal.SIGKILL, -signal.SIGTERM):
        return "killed"
    return fault_in(log_tail[-_LAST_WORDS:]) if finished.code == 1 else None


def _blame_machine(attempt: Attempt, fault: MachineFault | None) -> Attempt:
    """A status that was reached before the fault stands."""
    if fault is None:
        return attempt
    changes: dict[str, object] = {"blind_spots": (events.BlindSpot(fault), *attempt.blind_spots)}
    if not attempt.complete:
        changes |= {"status": "infra_error", "weights_unavailable": False}
    return attempt.model_copy(update=changes)


def _before_compiling(task: Task, finished: Finished, log: str) -> Attempt:
    """What every attempt of the job has in common."""
    environment, built = finished.first(events.Environment), finished.first(events.Built)
    differs, no_reference = finished.first(events.EagerDiffers), finished.first(events.NoReference)
    warnings = []
    if no_reference:
        reason = no_reference.error.partition("\n")[0]
        warnings.append(
            f"The float64 reference did not run, so cosine similarity was used ({reason})."
        )
    return Attempt(
        case=task.case,
        status="pass",
        environment={**(environment.facts if environment else {}), "accuracy_bot": __version__},
        weights_hash=built.weights_hash if built else None,
        inputs_hash=built.inputs_hash if built else None,
        own_dtype=built.own_dtype if built else None,
        error=differs.error if differs else None,
        log=log,
        warnings=warnings,
        no_reference=no_reference is not None,
        eager_runs_differ=differs is not None,
    )


def _ended_by(event: events.Event, start: Attempt) -> Attempt | None:
    changes: dict[str, object]
    match event:
        case events.Raised(nothing_compiled=reason):
            changes = {
                "status": _WHEN_RAISED[event.step][event.out_of_memory],
                "error": event.error,
                "weights_unavailable": event.weights_unavailable,
                "blind_spots": (events.BlindSpot("not_compiled", reason or ""),)
                * (reason is not None),
            }
        case events.EagerDiffers(stops=True):
            changes = {"status": "eager_two_runs_differ"}
        case events.Compared():
            changes = {
                "complete": True,
                "tensors": TensorTable(event.tensors),
                "first_call": TensorTable(event.first_call),
                "outputs_hash": event.outputs_hash,
                "graph_breaks": event.graph_breaks,
                "folded_convs": event.folded_convs,
                "cudagraph_skips": event.cudagraph_skips or None,
                "warnings": [*start.warnings, *event.warnings],
                "torch_seconds": event.torch_seconds,
                "compiled_operators": event.compiled_operators,
                "blind_spots": event.blind_spots,
                "aliases": event.aliases[:MAX_ALIASES],
                "own_backend": event.own_backend,
                "quantization": event.quantization,
            }
            if event.bitwise_difference:
                changes |= {"status": "not_bitwise_equivalent", "error": event.bitwise_difference}
        case _:
            return None
    return start.model_copy(update=changes)


def _with_close_look(attempt: Attempt, event: events.LookedCloser) -> Attempt:
    unfinished = (
        UnfinishedCheck(
            check=each.check,
            call=each.call,
            reason="it ran out of memory."
            if each.out_of_memory
            else each.error.partition("\n")[0][:300],
            is_refused=each.is_refused,
        )
        for each in event.unfinished
    )
    look = CloseLook(
        tensors=TensorTable(event.tensors),
        main_call=event.main_call,
        extends_tensors=event.extends_tensors,
        unfinished=tuple(unfinished),
        error=event.error,
        error_call=event.error_call,
        sizes=event.sizes,
        links=event.links,
        side_effects=event.side_effects,
        left_out=event.left_out,
        wrong_uncompiled=event.wrong_uncompiled,
    )
    settled = {
        (each.name, each.compiled_rmse): each.least_ratio
        for each in event.tensors
        if event.extends_tensors and each.call == "judged"
    }
    tensors = TensorTable(
        each._replace(least_ratio=settled.get((each.name, each.compiled_rmse)))
        for each in attempt.tensors
    )
    changes = {
        "close_look": look,
        "call_hashes": event.call_hashes,
        "tensors": tensors,
        "first_call": tensors if attempt.first_call == attempt.tensors else attempt.first_call,
        "torch_seconds": (attempt.torch_seconds or 0) + event.torch_seconds,
    }
    return attempt.model_copy(update=changes)


def _cut_short(
    attempt: Attempt, finished: Finished, error: str, fault: MachineFault | None
) -> Attempt:
    """PyTorch's protocol had ended when the worker died, so its status stands."""
    cause = error.partition("\n")[0]
    look = CloseLook(unfinished=(UnfinishedCheck(check="judged", reason=cause),))
    stage = finished.of(events.Stage)[-1].name
    # A death inside our own check says nothing of the compiled model.
    is_crash = finished.code not in (None, -signal.SIGKILL) and stage != INSIDE
    if is_crash and not (finished.timed_out or fault):
        size = next((each for each in OTHER_SIZES if each == stage), None)
        look = CloseLook(error=error, error_call=size)
    return attempt.model_copy(update={"close_look": look})


def _death(finished: Finished, log_tail: str) -> dict[str, str]:
    stages = finished.of(events.Stage)
    stage = f"(stage: {stages[-1].name if stages else 'starting'})"
    status, code = "worker_fail", finished.code
    if finished.timed_out:
        status, cause = "timeout", f"The worker ran past --timeout {stage}."
    elif finished.killed_for_memory:
        status, cause = "OOM", f"The kernel killed the worker for lack of host memory {stage}."
    elif code is None:
        cause = f"The worker's parent process died {stage}."
    elif code < 0:
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        cause = f"The worker was killed by {name} {stage}."
    else:
        cause = f"The worker exited with code {code} before it finished {stage}."
    return {"status": status, "error": f"{cause}\n{log_tail}".strip()}
