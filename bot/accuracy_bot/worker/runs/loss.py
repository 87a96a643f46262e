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


def with_random_weights(given: torch.Tensor) -> torch.Tensor:
    """For one of a graph's inputs, in case it is the weights of PyTorch's own check."""
    is_plain = type(given) is torch.Tensor and not given.requires_grad
    if is_plain and given.shape == (PERIOD,) and bool((given == 1).all()):
        return gradient_weights(is_random=True).to(given)
    return given


def take_loss(
    output: Any, own: Callable[[Any], torch.Tensor] | None, weights: torch.Tensor, is_as_made: bool
) -> torch.Tensor:
    if own is not None:
        return own(_weighted(output, weights))
    return _of_every_output(output, weights) if is_as_made else _of_main_output(output, weights)


def returned_tensors(output: Any) -> list[torch.Tensor]:
    """What the model returned, which a loss may ignore or be blind to. Dynamo can trace this."""
    return [each.detach() for each in _tensors(output)]


def _tensors(output: Any) -> list[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        return [output]
    parts = list(output.values()) if isinstance(output, Mapping) else output
    if not isinstance(parts, (tuple, list)):
        parts = [getattr(output, name) for name in getattr(output, "__dataclass_fields__", ())]
    return [tensor for part in parts for tensor in _tensors(part)]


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


def _of_every_output(output: Any, weights: torch.Tensor) -> torch.Tensor:
    """The sum of their means. Each has other weights, so that no two cancel."""
    parts = [each for each in _tensors(output) if each.requires_grad and each.numel()]
    parts = [torch.view_as_real(each) if each.is_complex() else each for each in parts]
    means = [
        _of_main_output(each, weights.roll(number) if number else weights)
        for number, each in enumerate(parts)
    ]
    return sum(means[1:], means[0]) if means else _of_main_output(output, weights)


def _of_main_output(output: Any, weights: torch.Tensor) -> torch.Tensor:
    """As in the harness: its own loss, or else the mean of its logits or of its first output."""
    if isinstance(output, torch.Tensor):
        return _weighted(output, weights).sum() / output.numel()
    if isinstance(output, tuple):
        return _of_main_output(output[0], weights)
    if isinstance(output, Mapping):
        for key in ("loss", "logits"):
            if key in output and output[key] is not None:
                return _of_main_output(output[key], weights)
        output = [part for part in output.values() if isinstance(part, (torch.Tensor, list, tuple))]
    if not isinstance(output, list) or not output:
        raise TypeError(
            "cannot take a loss from this output. Return (module, inputs, loss) from the factory"
        )
    return sum(_of_main_output(part, weights) for part in output) / len(output)
