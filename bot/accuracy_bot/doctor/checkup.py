"""Whether a machine can be trusted to measure, from attempts whose right verdicts are known."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.status import assess
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.report import links
from accuracy_bot.wire.links import LINKS, Link
from accuracy_bot.wire.policy import MAX_LINK_EXCESS
from accuracy_bot.wire.statuses import OUT_OF_MEMORY

Status = Literal["pass", "warning", "fail", "skipped"]
TITLES = {
    "torch": "Torch",
    "device": "Device and driver",
    "eager": "Repeatable eager",
    "float64": "Float64",
    "compile": "Compiling",
    "cuda_graphs": "CUDA graphs",
    "inference": "A clean model in inference",
    "training": "A clean model in training",
    "fault": "A planted fault",
    "quiet_fault": "A fault inside the tolerance",
    "links": "The links of a sound compile",
    "link_faults": "A fault in each link",
    "drift": "No drift between two runs",
}
_DRIVER_FACTS = ("cuda", "rocm", "xpu", "cudnn", "driver", "cpu_capability")
# The first that matches an error gives its fix.
_FIXES = {
    "captured no graph": "Unset TORCH_COMPILE_DISABLE and TORCHDYNAMO_DISABLE.",
    r"InvalidCxxCompiler|C\+\+ compiler": "Install g++, or set CXX to a C++ compiler.",
    "Failed to find C compiler": "Install gcc, or set CC to a C compiler. Triton needs one.",
    r"Python\.h": "Install this Python's headers, such as the package python3-dev.",
    "TritonMissing|working triton": "Install the Triton that this torch was built for.",
    "GPUTooOld|too old|no kernel image": "Use a GPU, a driver and a torch build that fit together.",
    r"libcuda\.so|-lcuda": "Install the driver's libcuda.so, or set TRITON_LIBCUDA_PATH.",
    "No space left": "Free some space, or set TMPDIR to a folder that has it.",
    "failed to map segment": "Set TMPDIR to a folder that is not mounted noexec.",
}
_OTHER_TORCH = "Upgrade accuracy-bot, or use a torch that it supports. The log has more."
_OTHER_BUILD = "Try a released torch on this machine. If that passes, the fault is in your build."


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Checkup:
    # One for each of TITLES, in that order.
    checks: tuple[Check, ...]
    # The kind of device, once one was found.
    device: str | None = None
    # Kept only after a failure.
    logs: Path | None = None

    @property
    def passed(self) -> bool:
        return not any(each.status == "fail" for each in self.checks)


def completed(checks: Sequence[Check]) -> tuple[Check, ...]:
    found = {each.name: each for each in checks}
    return tuple(
        found.get(name, Check(name, "skipped", "It needs a check that failed.")) for name in TITLES
    )


def check_basics(attempt: Attempt, was_device_named: bool) -> list[Check]:
    """From a clean model in inference. Those after a failure that ended it are left out."""
    checks = [_torch(attempt), _device(attempt, was_device_named)]
    if attempt.status.startswith("eager_") or attempt.status == "model_fail_to_load":
        fix = "Check the GPU's health and its driver, and that TF32 or autotuning is not forced on."
        is_noisy = attempt.status == "eager_two_runs_differ"
        return [*checks, _broke("eager", attempt, fix if is_noisy else _OTHER_BUILD)]
    # A worker that died does not say how far it had got. One that missed the compiler had got far.
    lacks_compiler = any(each.kind == "no_compiler" for each in attempt.blind_spots)
    if attempt.complete or lacks_compiler or attempt.status in ("fail_to_run", "OOM"):
        checks += [Check("eager", "pass", "Two eager runs agree."), _float64(attempt)]
    if not attempt.complete:
        return [*checks, _broke("compile", attempt)]
    if gaps := assess(attempt).unchecked:
        return [*checks, Check("compile", "fail", f"Here {gaps[0].reason}.", gaps[0].next_step)]
    compiled = Check(
        "compile", "pass", f"Inductor compiled {attempt.compiled_operators} operators."
    )
    return [*checks, compiled, _cuda_graphs(attempt)]


def check_clean(name: str, attempt: Attempt, how: str = "") -> Check:
    if not attempt.complete:
        return _broke(name, attempt)
    found, look = _judged(attempt), attempt.close_look
    if found.verdict != "pass":
        return Check(name, "fail", f"It should be green{how}. {_verdict(found)}", _OTHER_BUILD)
    if look and look.unfinished:
        fix = "Read the log, and free the memory that other processes hold."
        return Check(name, "fail", look.warnings[0], fix)
    return Check(name, "pass", f"It is green{how}.")


def check_caught(name: str, faulty: Attempt, clean: Attempt) -> Check:
    """A crash is red too, and proves nothing."""
    if not faulty.complete:
        return _broke(name, faulty)
    found = _judged(faulty, clean)
    if found.verdict == "fail":
        return Check(name, "pass", f"It is red. {_verdict(found)}")
    if faulty.outputs_hash == clean.outputs_hash:
        return Check(
            name,
            "fail",
            "It changed no bit of the outputs, so the code that was compiled is not what ran.",
            "Unset the TORCHINDUCTOR_* and TORCH_BISECT_* variables, and any shared compile cache.",
        )
    fix = "Unset NVIDIA_TF32_OVERRIDE, and whatever else lowers float32's precision."
    return Check(name, "fail", f"It should be red. {_verdict(found)}", fix)


def check_links(sound: Sequence[Attempt]) -> Check:
    seen = [Evidence(each) for each in sound]
    for evidence in seen:
        if not evidence.holds_throughout(*LINKS):
            detail = " ".join(links.unchecked(evidence)) or "The check from inside did not finish."
            return Check("links", "fail", detail, _OTHER_TORCH)
    largest = max(each.excess for evidence in seen for each in evidence.links.values())
    margin = f"The largest excess is {largest:.2g}, and a link fails above {MAX_LINK_EXCESS:g}."
    return Check("links", "pass", f"All three hold. {margin}")


def check_link_faults(faulty: Mapping[Link, Attempt]) -> Check:
    for link, attempt in faulty.items():
        if not attempt.complete:
            return _broke("link_faults", attempt)
        if Evidence(attempt).state_of(link) != "fails":
            return Check("link_faults", "fail", f"The {link} link missed its fault.", _OTHER_TORCH)
    return Check("link_faults", "pass", "Each link fails for its own.")


def check_drift(pairs: Sequence[tuple[Attempt, Attempt]]) -> Check:
    """Each pair is one clean case, measured twice."""
    for first, second in pairs:
        if not second.complete:
            return _broke("drift", second)
        if (found := _judged(second, first)).change != "unchanged" or found.drift_unchecked:
            change = "not comparable" if found.drift_unchecked else found.change.replace("_", " ")
            return Check(
                "drift",
                "fail",
                f"Against the first run, the second is {change} in {second.case.mode}.",
                "Check the GPU's health, and that every GPU of this runner is of one model.",
            )
    is_same = all(first.outputs_hash == second.outputs_hash for first, second in pairs)
    detail = "They are equal bit for bit." if is_same else "They differ only by rounding."
    return Check("drift", "pass", detail)


def _torch(attempt: Attempt) -> Check:
    return Check("torch", "pass", _facts(attempt, ("torch", "triton", "python")) or "It loads.")


def _device(attempt: Attempt, was_named: bool) -> Check:
    detail = f"{attempt.case.target}. {_facts(attempt, _DRIVER_FACTS)}".strip()
    if attempt.case.device == "cpu" and not was_named:
        fix = "If this machine has a GPU, run again with --device cuda or xpu to see what is wrong."
        return Check("device", "warning", f"Torch sees no GPU, so this is the CPU: {detail}", fix)
    return Check("device", "pass", detail)


def _float64(attempt: Attempt) -> Check:
    if not attempt.no_reference:
        return Check("float64", "pass", "The reference runs.")
    fix = "Use a device that has float64. Without it, only large errors are found."
    return Check("float64", "fail", " ".join(attempt.warnings[:1]), fix)


def _cuda_graphs(attempt: Attempt) -> Check:
    if attempt.case.device != "cuda":
        return Check("cuda_graphs", "skipped", "This device has none.")
    if attempt.cudagraph_skips:
        fix = "The log says why. Remove the cause, or set `cudagraphs: false` in your profiles."
        return Check(
            "cuda_graphs", "fail", "Inductor skipped them for a model that suits them.", fix
        )
    return Check("cuda_graphs", "pass", "None was skipped, so the third call was a replay.")


def _broke(name: str, attempt: Attempt, otherwise: str = _OTHER_BUILD) -> Check:
    error = attempt.error or ""
    fixes = (fix for pattern, fix in _FIXES.items() if re.search(pattern, error))
    fix = next(fixes, f"Read the log {Path(attempt.log or '').name}. {otherwise}")
    if attempt.status in OUT_OF_MEMORY:
        fix = "Free the memory that other processes hold."
    # Dynamo's first line only names the backend, and its last ones are about its own logs.
    gist = " ".join(error.partition("\n\n")[0].splitlines()[:2])[:400]
    return Check(name, "fail", f"{attempt.status}: {gist}", fix)


def _judged(attempt: Attempt, main: Attempt | None = None) -> CaseResult:
    baseline = Results(attempts=[main]) if main else None
    return compare(Results(attempts=[attempt]), baseline).cases[0]


def _verdict(found: CaseResult) -> str:
    if found.outcome and not found.outcome.passed:
        return "PyTorch's rule fails it."
    if found.finding:
        return f"PyTorch's rule passes it. {found.finding.message}"
    return f"Yet {found.unchecked.reason}." if found.unchecked else "Nothing stands out."


def _facts(attempt: Attempt, names: Sequence[str]) -> str:
    facts = attempt.environment
    return ", ".join(f"{name} {facts[name]}" for name in names if name in facts)
