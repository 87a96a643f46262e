"""Weights that need no download and still let the check see a fault.

With timm's own initialisation some outputs are about 1e-7, so zeros would pass, and
zero-initialised gains switch whole branches off. Here every parameter is drawn again, and
BatchNorm statistics are taken from one batch.

The result must not depend on the torch build or the thread count. So values come from
integers through exactly rounded arithmetic, and statistics are computed in float64 and then
rounded far more coarsely than a different order of summation could move them.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

BatchNorm = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)

# A deep network whose activations all sit at ReLU's kink is chaotic: rounding errors grow with
# each layer until they hide real faults. Too large a shift makes it forget its early layers.
BATCH_NORM_SHIFT = 0.25
# For gains that start at or near zero, such as layer scales.
BRANCH_GAIN = 0.3
CALIBRATION_BATCH = 2


def redraw(model: nn.Module, seed: int, keep_scales: bool = False) -> None:
    """Replace every parameter with values that depend only on its name and the seed.

    `keep_scales` is for models that rely on them: T5 scales attention through its initial weights.
    """
    with torch.no_grad():
        for prefix, module in model.named_modules():
            own = {name: p for name, p in module.named_parameters(recurse=False) if p.numel()}
            choices = {
                name: (keep_scales and _own_scale(p)) or _distribution(module, name, p)
                for name, p in own.items()
            }
            for name, (centre, spread) in choices.items():
                noise = _noise(own[name].shape, f"{seed}:{prefix}.{name}")
                own[name].copy_(noise.mul_(spread).add_(centre))


def calibrate(model: nn.Module, input_size: Sequence[int], seed: int) -> None:
    """Scale each BatchNorm by what reaches it in one float64 forward pass."""
    names = {norm: name for name, norm in _batch_norms(model).items()}

    def observe(norm: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        # Noise images all look alike, so their variance is tiny, and dividing by it would
        # magnify rounding errors. The mean square, evened out over channels, does not.
        power = inputs[0].transpose(0, 1).flatten(1).square().mean(dim=1)
        variance = ((power + power.mean()) / 2 + 1e-6).bfloat16().double()
        # The noise also restores the low bits, which a fault in precision has to disturb.
        noise = _noise((2, len(variance)), f"{seed}:{names[norm]}")
        norm.running_mean.copy_((variance.sqrt() * noise[0] * 0.05).float())
        norm.running_var.copy_((variance * (1 + noise[1] * 0.01)).float())

    hooks = [norm.register_forward_pre_hook(observe) for norm in names]
    with torch.no_grad():
        model.double().eval()(_noise((CALIBRATION_BATCH, *input_size), f"{seed}:input"))
    for hook in hooks:
        hook.remove()
    # Train mode also drops what some models cache in eval mode.
    model.float().train()


def statistics(model: nn.Module) -> dict[str, torch.Tensor]:
    """The buffers that `calibrate` sets."""
    return {
        f"{name}.{buffer}": getattr(norm, buffer)
        for name, norm in _batch_norms(model).items()
        for buffer in ("running_mean", "running_var")
    }


def _batch_norms(model: nn.Module) -> dict[str, nn.Module]:
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, BatchNorm) and module.running_mean is not None
    }


def _own_scale(initial: torch.Tensor) -> tuple[float, float] | None:
    """Of a parameter that starts at random, rounded so that every torch build agrees on it."""
    spread = float(initial.std()) if initial.numel() > 1 else 0.0
    return (0.0, 2 ** (round(4 * math.log2(spread)) / 4)) if spread else None


def _distribution(module: nn.Module, name: str, initial: torch.Tensor) -> tuple[float, float]:
    """Choose a parameter's mean and standard deviation from its role."""
    if name == "weight" and initial.dim() > 1:
        return 0.0, 1 / math.sqrt(initial[0].numel())
    if name == "bias" and isinstance(module, BatchNorm):
        gain, _ = _distribution(module, "weight", module.weight)
        return gain * BATCH_NORM_SHIFT, gain * 0.1
    value = initial.flatten()[0].item()
    is_constant = bool((initial == value).all())
    is_gain = any(word in name for word in ("weight", "gamma", "gain", "scale"))
    if is_constant and abs(value) >= 0.1:
        return value, abs(value) * 0.1
    if is_constant and is_gain:
        return BRANCH_GAIN, BRANCH_GAIN * 0.1
    return 0.0, 0.05


def _noise(shape: Sequence[int], label: str) -> torch.Tensor:
    """Uniform float64 values with mean 0 and variance 1."""
    generator = torch.Generator().manual_seed(zlib.crc32(label.encode()))
    half = 2**23
    integers = torch.randint(-half, half, tuple(shape), generator=generator, dtype=torch.int32)
    return integers.double().mul_(math.sqrt(3) / half)
