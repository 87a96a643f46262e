"""The demo's pull request, as a setup file: three changes to Inductor, two of them wrong."""

from typing import Any

import torch
import torch._inductor.config
from torch.nn import functional


def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """Correct: Winograd's inner product, with half the multiplications and more rounding."""
    features = weight.shape[1]
    if x.dim() != 2 or features < 256 or features % 2 or bias is None:
        return functional.linear(x, weight, bias)
    # Bringing the two sides to a similar size, by a power of two, loses nothing.
    x, weight = x / 4, weight * 4
    x_even, x_odd, w_even, w_odd = x[:, 0::2], x[:, 1::2], weight[:, 0::2], weight[:, 1::2]
    crossed = ((x_even[:, None] + w_odd) * (x_odd[:, None] + w_even)).sum(-1)
    return crossed - (x_even * x_odd).sum(-1, keepdim=True) - (w_even * w_odd).sum(-1) + bias


def hardswish(x: Any, inplace: bool = False) -> Any:
    """The planted bug: this should divide by 6."""
    return x * functional.relu6(x + 3) / 5


def silu(x: Any, inplace: bool = False) -> Any:
    """The quiet bug: log2(e) is 1.442695, and this is too close for the tolerance to see."""
    return x / (1 + torch.exp2(x * -1.442))


def rewrite(graph: Any) -> None:
    replacements = {
        functional.linear: linear,
        functional.hardswish: hardswish,
        functional.silu: silu,
    }
    for node in graph.nodes:
        if node.op == "call_function":
            node.target = replacements.get(node.target, node.target)


torch._inductor.config.pre_grad_custom_pass = rewrite
