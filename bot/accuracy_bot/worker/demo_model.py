"""The demo's model whose failure is only rounding."""

from typing import Any

import torch


def stored_in_16_bits() -> Any:
    """Unless it is told to keep them, Inductor drops such a pair of casts."""
    return lambda x: (3 * x).bfloat16().float() + 1, (torch.randn(64, 64),)
