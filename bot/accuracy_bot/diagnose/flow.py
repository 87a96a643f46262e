"""Find out why a case fails."""

import time
from collections.abc import Sequence
from pathlib import Path

from accuracy_bot.diagnose import links
from accuracy_bot.diagnose.experiments import Experimenter
from accuracy_bot.diagnose.investigation import Investigation
from accuracy_bot.diagnose.script import standalone_script
from accuracy_bot.diagnose.symptom import symptom_of
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.findings.link import BrokenLink
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.suggest import CUDA_GRAPHS
from accuracy_bot.judge.unchecked import machine_fault
from accuracy_bot.records.files import write_atomically
from accuracy_bot.records.results import Diagnosis, Results, new_id
from accuracy_bot.report import wording
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.pool import measure_all
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.session import Session, open_session
from accuracy_bot.wire import jobs


def diagnose_model(
    request: Request, logs: Path, budget: float
) -> tuple[Results, Path | None, bool]:
    """Diagnose the model's worst case. Returns the diagnosis as results, its script, and whether
    the machine failed a case."""
    deadline = time.monotonic() + budget
    with open_session(request, logs) as session:
        measured = measure_all(session, session.tasks, timeout=max(1, deadline - time.monotonic()))
        attempts = [attempt for _, each in measured for attempt in each.attempts]
        case_results = compare(Results(attempts=attempts), request.baseline).cases
        worst, *others = sorted(case_results, key=_urgency, reverse=True)
        diagnosis, script = investigate(session, worst, deadline - time.monotonic(), thorough=True)
        if also := [result.case.way for result in others if symptom_of(result)]:
            note = f"It also fails under {', '.join(also)}. Diagnose those with --profile."
            diagnosis = diagnosis.model_copy(update={"evidence": [*diagnosis.evidence, note]})
        return (
            Results(commit=session.commit, diagnoses=[diagnosis]),
            script,
            any(map(machine_fault, attempts)),
        )


def investigate(
    session: Session, result: CaseResult, budget: float, thorough: bool
) -> tuple[Diagnosis, Path | None]:
    symptom = symptom_of(result)
    if symptom is None or result.outcome is None or result.advice == CUDA_GRAPHS:
        return _without_experiments(result), None
    task = _task_of(result, session.tasks)
    # The searches for a pass, a kernel or a module need the compile in their own process.
    look = result.outcome.shown.attempt.close_look
    thorough &= not task.has_ranks and not (look and look.wrong_uncompiled is not None)
    judged = next((each for each in result.outcome.assessments if each.findings), None)
    original = judged if judged and result.outcome.passed else result.outcome.shown
    experimenter = Experimenter(session, task, budget)
    if result.diagnosis and result.diagnosis.stage == "parallel plan":
        source = standalone_script(task, symptom.for_worker)
        diagnosis = result.diagnosis.model_copy(update={"id": new_id(), "script": source})
    elif isinstance(result.finding, BrokenLink) and result.diagnosis:
        source = standalone_script(
            task, jobs.Symptom(link=result.finding.link, call=result.finding.call)
        )
        diagnosis = result.diagnosis.model_copy(update={"id": new_id(), "script": source})
        if thorough:
            inputs = session.logs / f"{task.slug}-inputs.zip"
            diagnosis = links.look_further(diagnosis, result.finding, experimenter, inputs)
    else:
        diagnosis = Investigation(experimenter, original, symptom).run(thorough)
    script = session.logs / f"{task.slug}-reproduce.py"
    write_atomically(script, diagnosis.script or "")
    return diagnosis, script


def _task_of(result: CaseResult, tasks: Sequence[Task]) -> Task:
    return next(task for task in tasks if task.case == result.case)


def _urgency(result: CaseResult) -> tuple[bool, bool, bool, float]:
    shown = result.outcome.shown if result.outcome else None
    load = (shown.load or 0.0) if shown else 0.0
    return symptom_of(result) is not None, result.verdict == "fail", result.has_failed, load


def _without_experiments(result: CaseResult) -> Diagnosis:
    shown = result.outcome.shown if result.outcome else None
    if shown is None:
        reason = f"It was not measured: {result.reason or 'the config skips it'}."
        return Diagnosis(case=result.case, cause="undetermined", evidence=[reason])
    if shown.attempt.watched and result.diagnosis:
        return result.diagnosis
    if gap := result.unchecked:
        evidence = [f"It was not checked: {gap.reason}.", gap.next_step]
        return Diagnosis(case=result.case, cause="undetermined", evidence=evidence)
    if result.advice == CUDA_GRAPHS:
        evidence = [f"{CUDA_GRAPHS.reason}.", CUDA_GRAPHS.next_step]
        return Diagnosis(case=result.case, cause="undetermined", evidence=evidence)
    if shown.excuse:
        return Diagnosis(case=result.case, cause="not_reproduced", evidence=[shown.excuse])
    if shown.status == "pass":
        load = f", at {wording.percent(shown.load)} of the allowed error" if shown.worst else ""
        reason = f"It passes here{load}."
        return Diagnosis(case=result.case, cause="not_reproduced", evidence=[reason])
    reason = f"Its status is {shown.status}, which leaves no compiled error to examine."
    evidence = [reason, *(shown.attempt.error or "").splitlines()[:1]]
    return Diagnosis(case=result.case, cause="undetermined", evidence=evidence)
