"""Test this machine, by measuring a small model with and without faults, as a run would."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from accuracy_bot.demo import PULL_REQUEST
from accuracy_bot.diagnose.experiments import variant
from accuracy_bot.doctor import checkup
from accuracy_bot.doctor.checkup import Check, Checkup
from accuracy_bot.records.config import Config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.pool import measure_all
from accuracy_bot.runner.preflight import Unusable
from accuracy_bot.runner.recipe import recipe_for
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.server import WORKER
from accuracy_bot.runner.session import Session, open_session

MODEL = f"{WORKER.with_name('doctor_model.py')}:small_model"
MISCAPTURED = MODEL.replace(":small_model", ":miscaptured_model")
PROFILES = ("inference-float32", "training-float32")
TIMEOUT = 600.0


def check_machine(request: Request, say: Callable[[str], None]) -> Checkup:
    """Of `request`, only the Python and the device count. Every kernel is compiled afresh."""
    if shutil.which(request.python) is None:
        raise InputError(f"--python {request.python}: no such program. Give a Python with torch.")
    logs, found = Path(tempfile.mkdtemp(prefix="accuracy-bot-doctor-")), None
    try:
        found = _check_with_logs(request, logs, say)
    finally:
        is_kept = found is not None and not found.passed and any(logs.iterdir())
        if not is_kept:
            shutil.rmtree(logs)
    return replace(found, logs=logs) if is_kept else found


def _check_with_logs(request: Request, logs: Path, say: Callable[[str], None]) -> Checkup:
    with tempfile.TemporaryDirectory(prefix="accuracy-bot-") as cache:
        own = Request(
            models=[MODEL],
            profiles=PROFILES,
            config=Config(device=request.config.device),
            config_path=request.config_path,
            python=request.python,
            device=request.device,
            timeout=TIMEOUT,
            cache_dir=Path(cache),
        )
        say("Loading torch.")
        try:
            with open_session(own, logs) as session:
                checks = list(_checks(session, say))
                return Checkup(checkup.completed(checks), session.slots[0].kind)
        except Unusable as error:
            loads = Check("torch", "pass", "It loads.")
            failed = Check(error.part, "fail", error.problem, error.fix)
            return Checkup(checkup.completed([loads, failed]))


def _checks(session: Session, say: Callable[[str], None]) -> Iterator[Check]:
    infer, train = session.tasks
    say(f"Compiling a small model on {session.slots[0].name}.")
    inferred, trained = _measure(session, [infer, train])
    is_named = bool(session.request.device or session.request.config.device)
    yield from checkup.check_basics(inferred, is_named)
    if not inferred.complete:
        return
    has_adam = recipe_for(train, session.slots[0].id).optimizer
    how = ", with Adam" if has_adam else ", with no optimiser, as is the default on this device"
    clean = (
        checkup.check_clean("inference", inferred),
        checkup.check_clean("training", trained, how),
    )
    yield from clean
    if any(each.status == "fail" for each in clean):
        return
    say("Compiling it again, and with three planted faults.")
    # In the generated code of this device alone, so that it shows which kernels ran.
    generator = "cpp" if infer.case.device == "cpu" else "triton"
    relu_bug = {f"{generator}.inject_relu_bug_TESTING_ONLY": "accuracy"}
    faults = variant(infer, inductor_options=relu_bug), variant(infer, setup=str(PULL_REQUEST))
    other_model = infer.case.model_copy(update={"model": MISCAPTURED})
    tasks = [train, *faults, replace(variant(infer, backend="eager"), case=other_model), infer]
    trained_again, loud, quiet, miscaptured, inferred_again = _measure(session, tasks)
    yield checkup.check_caught("fault", loud, inferred)
    yield checkup.check_caught("quiet_fault", quiet, inferred)
    yield checkup.check_links([inferred, trained])
    yield checkup.check_link_faults({"capture": miscaptured, "rewrite": quiet, "kernels": loud})
    yield checkup.check_drift([(inferred, inferred_again), (trained, trained_again)])


def _measure(session: Session, tasks: Sequence[Task]) -> list[Attempt]:
    ended = {id(task): measured.attempts[-1] for task, measured in measure_all(session, tasks)}
    return [ended[id(task)] for task in tasks]
