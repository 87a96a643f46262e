"""The float64 runs: the harness's, and a faithful one where that is not."""

from __future__ import annotations

import traceback

import torch

from ...wire.events import NoReference
from ..copies.attributes import plain_tensors
from ..copies.snapshot import Snapshot
from ..event_log import describe, is_out_of_memory
from ..runs import draws, faithful, quantized
from ..runs.prepared import PreparedCase
from ..runs.trial import ITERATIONS, Call


def run_references(case: PreparedCase) -> None:
    # If eager's second call repeated its first, so would the reference's, at far greater cost.
    call = Call(case.subject.inputs, 1 if case.repeats else ITERATIONS)
    try:
        case.reference = case.exact = case.trial("reference").run(call)
    except Exception as error:
        traceback.print_exc()
        case.events.send(NoReference(describe(error), is_out_of_memory(error)))
        if is_out_of_memory(error):
            return
    if quantized.has_quantized_activations(case.subject.model):
        # Their noise is in no float64 run and would hide a fault, so a close look goes by eager.
        case.exact = None
        return
    try:
        # A user's model may have a generator of its own.
        if case.reference is None or case.subject.is_as_made or _has_drawn(case):
            with draws.recording(case.needs.draws):
                case.trial("eager", stepping=False).run(Call(case.subject.inputs))
        if case.needs.draws or case.reference is None or _has_narrow_attribute(case):
            case.exact = None
            case.exact = _run_faithfully(case, call)
    except Exception:
        # A close look then compares with eager itself.
        traceback.print_exc()
    case.exact_runs = case.exact is not None


def _run_faithfully(case: PreparedCase, call: Call) -> list[Snapshot]:
    try:
        return case.trial("exact").run(call)
    except Exception as error:
        if is_out_of_memory(error):
            raise
    trial = case.trial("eager", stepping=False)
    with faithful.recording_dtypes(case.needs):
        trial.run(Call(case.subject.inputs))
    del trial
    return case.trial("exact").run(call)


def _has_drawn(case: PreparedCase) -> bool:
    """In the last run, which began from the seed."""

    def draw() -> list[list[float]]:
        return [torch.rand(4, device=each).tolist() for each in {"cpu", str(case.device)}]

    after = draw()
    torch.manual_seed(case.recipe.seed)
    return draw() != after


def _has_narrow_attribute(case: PreparedCase) -> bool:
    model = case.subject.model
    held = [each for each in plain_tensors(model) if each.is_floating_point()]
    return any(not isinstance(each, torch.nn.Parameter) for each in held)
