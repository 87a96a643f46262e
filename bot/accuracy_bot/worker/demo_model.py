"""The demo's model whose failure is only rounding."""

from typing import Any

import torch


class _Stored(torch.nn.Module):  # type: ignore[misc]
    """Unless it is told to keep them, Inductor drops such a pair of casts."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = map(torch.nn.Parameter, torch.randn(2, 256, 256) / 6)

    def forward(self, x: Any) -> Any:
        return (x @ self.first).half().to(x.dtype) @ self.second


def casts() -> Any:
    return _Stored(), (torch.randn(256, 256),)
