"""Factories whose trouble shows only on a GPU."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.last = nn.Linear(16, 16), torch.zeros(8, 16)

    def forward(self, x):
        self.last = self.layer(x + self.last).tanh()
        return self.last * 2


def remembering():
    return Remembering(), (torch.randn(8, 16),)


class WithTable(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.table = nn.Linear(16, 16), [torch.randn(16)]

    def forward(self, x):
        return self.layer(x * self.table[0]).sin()


def with_table():
    return WithTable(), (torch.randn(8, 16),)


def already_there():
    with torch.device(DEVICE):
        return with_table()


def pooling():
    """As in alexnet and vgg16. Its backward has no deterministic kernel on CUDA."""
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(6))
    return model, (torch.randn(4, 3, 15, 15),)


class Attending(nn.Module):
    def __init__(self, kernel, is_causal):
        super().__init__()
        self.layer, self.kernels, self.is_causal = nn.Linear(64, 192), [kernel], is_causal
        # Float64 has no other.
        self.kernels.append(SDPBackend.MATH)

    def forward(self, x):
        q, k, v = self.layer(x).unflatten(-1, (3, 2, 32)).permute(2, 0, 3, 1, 4)
        with sdpa_kernel(self.kernels, set_priority=True):
            mixed = functional.scaled_dot_product_attention(q, k, v, None, 0.2, self.is_causal)
        return functional.dropout(functional.gelu(mixed), 0.1)


def flash_dropout():
    return Attending(SDPBackend.FLASH_ATTENTION, True), (torch.randn(4, 80, 64),)


def efficient_dropout():
    return Attending(SDPBackend.EFFICIENT_ATTENTION, False), (torch.randn(4, 80, 64),)


def cudnn_dropout():
    return Attending(SDPBackend.CUDNN_ATTENTION, False), (torch.randn(4, 128, 64),)
