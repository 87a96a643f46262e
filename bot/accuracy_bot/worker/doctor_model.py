"""The model that `doctor` measures: small, with the kinds of kernel that real models have."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

WIDTH = 32


class Net(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, WIDTH, 4, stride=4, bias=False)
        self.norm = nn.BatchNorm2d(WIDTH)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, image: Any) -> Any:
        # The doctor plants one fault in relu, and the demo's quiet one in gelu.
        patches = self.norm(self.conv(image)).relu().flatten(2).mT
        mixed = (patches @ patches.mT / WIDTH).softmax(-1) @ patches
        return self.head(functional.gelu(self.hidden(patches + mixed)))


def small_model() -> tuple[Any, ...]:
    return Net(), (torch.randn(4, 3, 16, 16),)


def miscaptured_model() -> tuple[Any, ...]:
    def scale(x: Any) -> Any:
        return x.sin() * (1.001 if torch.compiler.is_compiling() else 1)

    return scale, (torch.randn(4, WIDTH),)
