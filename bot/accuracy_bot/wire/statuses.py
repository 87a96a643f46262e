"""PyTorch's words for how a case ended, and the groups that they fall into."""

from typing import Literal

Failure = Literal[
    "fail_accuracy",
    "fail_to_run",
    "OOM",
    "eager_1st_run_fail",
    "eager_1st_run_OOM",
    "eager_2nd_run_fail",
    "eager_2nd_run_OOM",
    "eager_two_runs_differ",
    "not_bitwise_equivalent",
    "model_fail_to_load",
    "timeout",
    "worker_fail",
    "infra_error",
    "eager_fail_to_run",
]
Status = Literal["pass", "pass_due_to_skip", Failure]
Group = tuple[Status, ...]

PASSING: Group = ("pass", "pass_due_to_skip")
# A case's attempts can disagree on these by chance, so a majority decides.
VOTING: Group = (*PASSING, "fail_accuracy")
# These come from comparing values, so other limits can turn one into another.
COMPARED: Group = (*VOTING, "eager_two_runs_differ")
NOT_REPEATABLE: Group = ("eager_two_runs_differ", "not_bitwise_equivalent")
INACCURATE: Group = ("fail_accuracy", *NOT_REPEATABLE)
COMPILED_AND_COMPARED: Group = ("pass", "fail_accuracy", "not_bitwise_equivalent")
# What `non_deterministic` counts as a pass.
NOISY: Group = ("fail_accuracy", "eager_two_runs_differ")
CRASHES: Group = ("fail_to_run", "worker_fail")
# These come with an error that tells one cause from another.
RAISED: Group = (*CRASHES, "eager_1st_run_fail", "eager_2nd_run_fail", "model_fail_to_load")
OUT_OF_MEMORY: Group = ("OOM", "eager_1st_run_OOM", "eager_2nd_run_OOM")
# PyTorch's harness says `eager_fail_to_run` for all of these.
BEFORE_COMPILING: Group = ("eager_fail_to_run", "model_fail_to_load", "eager_1st_run_fail")
# These can come from the machine, so they give way to any attempt that got further.
SUPERSEDED: Group = (
    *OUT_OF_MEMORY,
    "timeout",
    "model_fail_to_load",
    "infra_error",
    "eager_fail_to_run",
)
