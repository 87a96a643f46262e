"""What a diagnosis adds to a link that failed, which has already named the operator."""

from functools import partial
from pathlib import Path

from accuracy_bot.diagnose.experiments import Experimenter
from accuracy_bot.judge.findings.link import BrokenLink
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.wire import jobs
from accuracy_bot.wire.events import Bisection, KernelScript


def look_further(
    found: Diagnosis, finding: BrokenLink, experimenter: Experimenter, inputs: Path
) -> Diagnosis:
    """`inputs` is where a kernel's inputs are saved for its script."""
    if finding.departure.place.broken_declaration or finding.link == "capture":
        return found
    if finding.link == "rewrite":
        return _with_pass(found, finding, experimenter)
    question = partial(jobs.CutOutKernel, inputs=str(inputs.resolve()))
    answer = experimenter.answers({"kernel": (question, {})})["kernel"]
    if isinstance(answer, KernelScript):
        words = f"The script has that kernel's operators alone, and reads {inputs.name}."
        return _with(found, words, script=answer.source)
    return _with(found, "Alone, that kernel was not seen to fail, so the script runs the model.")


def _with_pass(found: Diagnosis, finding: BrokenLink, experimenter: Experimenter) -> Diagnosis:
    question = partial(jobs.Bisect, symptom=jobs.Symptom(link="rewrite", call=finding.call))
    answer = experimenter.answers({"pass": (question, {})})["pass"]
    if not isinstance(answer, Bisection):
        return _with(found, "The search for the pass did not finish.")
    if answer.subsystem:
        words = f"It goes away without {(answer.operator or '')[:500]}, in {answer.subsystem}."
        return _with(found, words, subsystem=answer.subsystem)
    if finding.departure.place.is_decomposed:
        words = f"No pass causes it, which leaves the decomposition of {found.operator}."
        return _with(found, words, subsystem="decomposition")
    words = "No pass causes it, which leaves AOTAutograd and its partitioner."
    return _with(found, words, subsystem="aot_autograd")


def _with(found: Diagnosis, evidence: str, **fields: str) -> Diagnosis:
    return found.model_copy(update={"evidence": [*found.evidence, evidence], **fields})
