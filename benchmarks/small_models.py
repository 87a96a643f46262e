"""Small factories: hosts for planted faults, real rounding failures, and a real miscompile."""

import torch
from torch import nn


def conv_net():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Sigmoid()]
    return nn.Sequential(*layers), (torch.randn(4, 3, 16, 16),)


def mlp():
    layers = [nn.Linear(32, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 64), nn.Tanh()]
    return nn.Sequential(*layers), (torch.randn(16, 32),)


def mlp_with_loss():
    """Its gradients are large enough for the training tolerance to see."""
    return *mlp(), lambda output: output.square().sum()


def cancelling_conv():
    """Filters that sum to zero, on an offset input: folding BatchNorm in spoils the sum."""
    conv, norm = nn.Conv2d(4, 16, 3, bias=False), nn.BatchNorm2d(16)
    with torch.no_grad():
        half = torch.randn(16, 2, 3, 3).bfloat16().float()
        conv.weight.copy_(torch.cat([half[:, :1] + half[:, 1:], -half, half[:, :1] * 0], dim=1))
        norm.weight.uniform_(0.5, 1.5)
        norm.running_var.uniform_(0.5, 1.5)
    return nn.Sequential(conv, norm), (torch.randn(4, 4, 16, 16) + 60,)


class RoundTrip(nn.Module):
    def forward(self, x):
        return (x * 3).bfloat16().float() + 1


def round_trip():
    """Inductor drops the pair of casts, so it differs from a reference that keeps them."""
    return RoundTrip(), (torch.randn(64, 64),)


class ShiftInPlace(nn.Module):
    def forward(self, x):
        x[:, 1:] = x.clone()[:, :-1]
        return x


def shift_in_place():
    """Torch 2.14.1 miscompiles this on the CPU: pytorch/pytorch#197829."""
    return ShiftInPlace(), (torch.randn(3, 16, 16),)
