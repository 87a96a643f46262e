"""A model that breaks the rules of CUDA graphs, which is not the compiler's doing."""

import re

from accuracy_bot.records.results import Attempt

_BROKEN_RULE = re.compile(
    "output of CUDAGraphs that has been overwritten|when stream is capturing"
    "|previous error during capture|during CUDA graph capture"
)
REASON = "CUDA graphs cannot run it"
NEXT_STEP = (
    "Eager runs it, but it keeps a tensor from one call to the next, or waits for the GPU in one. "
    "Set `cudagraphs: false` for it in an override, or take CUDA graphs out of its own compile."
)


def cannot_run(attempt: Attempt) -> bool:
    error = attempt.close_look.error if attempt.close_look else attempt.error
    return bool(_BROKEN_RULE.search(error or ""))
