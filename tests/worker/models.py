"""Tiny factories, each of which exercises one part of the protocol."""

import ctypes
import dataclasses
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch import nn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs, **keywords):
        return self.function(*inputs, **keywords)


def of(function):
    return Function(function), (torch.randn(8, 16),)


def conv_net():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*layers), torch.randn(4, 3, 8, 8)


def mlp():
    layers = [nn.Linear(16, 16), nn.Sigmoid()]
    return nn.Sequential(*layers), (torch.randn(8, 16, requires_grad=True),)


def own_loss():
    return *mlp(), lambda output: output.sum() * 0 + 42


@dataclasses.dataclass
class Output:
    mask: torch.Tensor
    scale: float


def nested():
    def forward(x, *, shift):
        return {"parts": [x + shift, (x.argmax(1), None)], "more": Output(x > 0, 0.5), "count": 3}

    return Function(forward), {"x": torch.randn(8, 16), "shift": torch.ones(16)}


class Mutating(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(16))
        self.register_buffer("constant", torch.ones(16))

    def forward(self, x):
        self.total += x.mul_(2).sum(0)
        return x.sin() * self.constant + self.total


def mutating():
    return Mutating(), (torch.randn(8, 16),)


def relu_only_in_input():
    return of(lambda x: x.relu_().shape[0])


def no_float64():
    weight = torch.randn(16, 16)
    return of(lambda x: x @ weight)


def casts_down():
    return of(lambda x: (x * 3).bfloat16().float() + 1)


def unrepeatable():
    calls = iter(range(1000))
    return of(lambda x: x + torch.compiler.disable(lambda: next(calls))())


def unpooling():
    pool, unpool = nn.MaxPool1d(2, return_indices=True), nn.MaxUnpool1d(2)
    return of(lambda x: unpool(*pool(x)))


def graph_break():
    return of(lambda x: torch.compiler.disable(lambda y: y)(x + 1) * 2)


def returns_nothing():
    return of(lambda x: None)


def raises_in_eager():
    return of(lambda x: x @ x)


def raises_when_built():
    raise ValueError("no such checkpoint: \udcff")


def segfaults():
    ctypes.string_at(0)


def exits():
    os._exit(0)


def out_of_memory():
    return of(lambda x: x.new_empty(2**48))


def out_of_memory_once():
    marker = Path("was_crowded")
    if not marker.exists():
        marker.touch()
        return out_of_memory()
    return mlp()


def hangs():
    """Leaves a detached process behind too, and does not hang once the file `go` exists."""
    if not Path("go").exists():
        sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
        detached = subprocess.Popen(sleep, start_new_session=True)
        Path("pids.tmp").write_text(f"{os.getpid()} {detached.pid} {os.getppid()}")
        Path("pids.tmp").rename("pids")
        time.sleep(600)
    return mlp()


def output_class():
    return of(lambda x: Output(x.sin(), 0.5))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(16))

    def forward(self, x):
        self.total.add_(x.sum(0))
        return x.sin()


def counting():
    return Counting(), (torch.randn(8, 16),)


def python_random():
    return of(lambda x: x * torch.compiler.disable(lambda: random.random())())


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2, dropout=0.5)

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


def attention():
    return Attending(), (torch.randn(8, 4, 16),)
