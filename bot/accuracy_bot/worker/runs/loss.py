"""The loss that training takes of a model's output.

The mean is a blind loss: after a softmax its true gradient is zero. So each output's gradient is
multiplied by weights on its way back. They are ones for PyTorch's own check and random for ours,
and since they are an input of the step, changing them compiles nothing again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

# For telling the loss from the model in a stack trace.
FILE = __file__
# A prime, so that the weights line up with no dimension of an output.
PERIOD = 4099


def gradient_weights(is_random: bool) -> torch.Tensor:
    """Random ones are exact in every dtype, of either sign, and never near zero."""
    if not is_random:
        return torch.ones(PERIOD, dtype=torch.float32)
    steps = torch.randint(-64, 64, (PERIOD,), generator=torch.Generator().manual_seed(0))
    return (steps + torch.where(steps < 0, -32, 32)).float() / 64


def take_loss(
    output: Any, own: Callable[[Any], torch.Tensor] | None, weights: torch.Tensor, is_scaled: bool
) -> torch.Tensor:
    loss = _default_loss(output, weights) if own is None else own(_weighted(output, weights))
    return loss / 1000 if is_scaled else loss


def returned_tensors(output: Any) -> list[torch.Tensor]:
    """What the model returned, which a loss may ignore or be blind to. Dynamo can trace this."""
    if isinstance(output, torch.Tensor):
        return [output.detach()]
    parts = list(output.values()) if isinstance(output, Mapping) else output
    if isinstance(parts, (tuple, list)):
        return [tensor for part in parts for tensor in returned_tensors(part)]
    return []


class _WeighGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, output: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(weights)
        return output.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        (weights,) = context.saved_tensors
        places = torch.arange(gradient.numel(), device=weights.device) % PERIOD
        return gradient * weights[places].view(gradient.shape).to(gradient), None


def _weighted(output: Any, weights: torch.Tensor) -> Any:
    if isinstance(output, torch.Tensor) and output.requires_grad:
        return _WeighGradient.apply(output, weights)
    if type(output) is dict:
        return {key: _weighted(part, weights) for key, part in output.items()}
    if type(output) is tuple or type(output) is list:
        return type(output)([_weighted(part, weights) for part in output])
    return output


def _default_loss(output: Any, weights: torch.Tensor) -> torch.Tensor:
    """A model's own loss, or else the mean of its logits or of its first output."""
    if isinstance(output, torch.Tensor):
        return _weighted(output, weights).sum() / output.numel()
    if isinstance(output, tuple):
        return _default_loss(output[0], weights)
    if isinstance(output, Mapping):
        for key in ("loss", "logits"):
            if key in output and output[key] is not None:
                return _default_loss(output[key], weights)
        output = [part for part in output.values() if isinstance(part, (torch.Tensor, list, tuple))]
    if not isinstance(output, list) or not output:
        raise TypeError(
            "cannot take a loss from this output. Return (module, inputs, loss) from the factory"
        )
    return sum(_default_loss(part, weights) for part in output) / len(output)
