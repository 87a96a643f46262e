"""The demo's pull request, as a setup file: three changes to Inductor, two of them wrong."""

from typing import Any

import torch
import torch._inductor.config
from torch.nn import functional


def hardswish(x: Any, inplace: bool = False) -> Any:
    """The planted bug: this should divide by 6."""
    return x * functional.relu6(x + 3) / 5


def gelu(x: Any, approximate: str = "none") -> Any:
    """The quiet bug: the approximation is too close for the tolerance to see."""
    return functional.gelu(x, approximate="tanh")


def rewrite(graph: Any) -> None:
    replacements = {
        functional.hardswish: hardswish,
        functional.gelu: gelu,
    }
    for node in graph.nodes:
        if node.op == "call_function":
            node.target = replacements.get(node.target, node.target)


torch._inductor.config.pre_grad_custom_pass = rewrite
# Correct, but it no longer rounds where eager does.
torch._inductor.config.emulate_precision_casts = False
