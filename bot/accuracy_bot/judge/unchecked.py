"""Why a case that did not fail was not checked either."""

from typing import NamedTuple, get_args

from accuracy_bot.judge.evidence import Evidence, is_judged_again
from accuracy_bot.records.results import Attempt
from accuracy_bot.wire.machine_faults import MachineFault


class Unchecked(NamedTuple):
    kind: str
    reason: str
    next_step: str


# These checks only settle an error that was seen.
_SETTLING = ("further_inputs", "envelope")
_WORDS = {
    "no_values": (
        "no value was compared, since the results are empty or all NaN",
        "Give it inputs and a dtype for which eager gives numbers.",
    ),
    "optimizer_diverges": (
        "the optimiser turns eager's weights into NaN or inf, as Adam does in plain float16",
        "Use amp_fp16, or set optimizer to sgd or none.",
    ),
    "hidden_tensor": (
        "its output holds a tensor that cannot be reached, inside a {}",
        "Return tensors in lists, tuples, dicts or attributes.",
    ),
    "foreign_weights": (
        "it trains parameters that are not part of its model, so their gradients are not compared",
        "Make them part of the model that the factory returns, or turn their requires_grad off.",
    ),
    "not_compiled": (
        "none of the model was compiled{}",
        "Look for torch.compiler.disable or TORCH_COMPILE_DISABLE, and run with TORCH_LOGS=dynamo.",
    ),
    "recompile_limit": (
        "Dynamo reached its recompile limit in {}, and ran the rest in eager",
        "Run with TORCH_LOGS=recompiles, or raise torch._dynamo.config.recompile_limit.",
    ),
    "suppressed_error": (
        "a compiler error in {} was suppressed, and that part ran in eager",
        "Turn torch._dynamo.config.suppress_errors off to see the error.",
    ),
    "command_failed": (
        "the command {}",
        "Read its output. What it compiled until then was checked.",
    ),
    "compiled_nothing": (
        "the command ran no graph of torch.compile's",
        "See that it calls what it compiles, in Python 3.10 or newer, and that it keeps PYTHONPATH "
        "and the ACCURACY_BOT variables and does not start Python with -I, -E or -S.",
    ),
    "graph_left_out": (
        "one of its graphs was left out, since {}",
        "Check it as a factory, which compares it from outside. If it is too large, give it "
        "smaller inputs.",
    ),
    "full_disk": (
        "the machine's disk is full",
        "Make room for --cache-dir and the temporary folder, and measure it again.",
    ),
    "no_compiler": (
        "the machine lacks a working C++ compiler, or a part of Triton's toolchain",
        "Install what the log names, or set CXX and CC, and measure it again.",
    ),
    "killed": (
        "the machine killed a compiler process or the worker",
        "Measure it again. If memory ran short, give the machine more, or lower --jobs.",
    ),
    "system_error": (
        "the machine could not use its disk, or had no files or processes left",
        "Fix the system error that the log names, and measure it again.",
    ),
    "log_stops": (
        "the harness stopped at a tensor that passes only under the config's looser limits",
        "Loosen them in the harness too, so that it compares the other tensors.",
    ),
    "cut_short": (
        "{}",
        "Read the case's log for a call that hangs. If it was only slow, give it more time or "
        "memory, or a smaller batch.",
    ),
    "unsettled": (
        "the error in {} is far above eager's, and the test for rounding did not finish",
        "Read the case's warning, and give it more time or memory, or a smaller batch.",
    ),
}


def find_unchecked(evidence: Evidence) -> tuple[Unchecked, ...]:
    spots: list[tuple[str, str]] = [(e.kind, e.detail) for e in evidence.attempt.blind_spots]
    spots += [("log_stops", "")] * _log_stops_short(evidence)
    unsettled = [("unsettled", name) for name in _unsettled(evidence)[:1]]
    unsettled = unsettled or [("cut_short", sentence) for sentence in _cut_short(evidence)[:1]]
    return tuple(
        Unchecked(kind, _WORDS[kind][0].format(detail[:300]), _WORDS[kind][1])
        for kind, detail in (*spots, *unsettled)
    )


def machine_fault(attempt: Attempt) -> Unchecked | None:
    kinds = (spot.kind for spot in attempt.blind_spots if spot.kind in get_args(MachineFault))
    return next((Unchecked(kind, *_WORDS[kind]) for kind in kinds), None)


def _log_stops_short(evidence: Evidence) -> bool:
    """The harness compares no tensor after the first that fails."""
    attempt, limits = evidence.attempt, evidence.limits
    return (
        attempt.is_imported
        and not limits.is_noisy
        and is_judged_again(attempt, limits)
        and all(evidence.rule.check(each).passed for each in attempt.tensors)
    )


def _unsettled(evidence: Evidence) -> list[str]:
    look, sensitivity = evidence.look, evidence.sensitivity
    if look is None or evidence.is_finished:
        return []
    # The worker decides whether the links explain a flip. If it began to settle one, they do not.
    doubted = {each.call for each in look.unfinished if each.check in _SETTLING}
    return [
        tensor.name
        for tensor in look.tensors or evidence.attempt.tensors
        if tensor.envelope is None
        and sensitivity.steady_ratio(tensor) >= sensitivity.precision.bug_excess
        and (
            tensor.call in doubted
            or not (evidence.could_be_luck(tensor) and evidence.links_explain_flips)
        )
    ]


def _cut_short(evidence: Evidence) -> list[str]:
    """The checks that could have shown anything."""
    return [
        each.sentence[0].lower() + each.sentence[1:].rstrip(".")
        for each in (evidence.look.unfinished if evidence.look else ())
        if not (each.is_refused or each.check in _SETTLING)
    ]
