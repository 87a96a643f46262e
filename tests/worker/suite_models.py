"""Factories for the other compile paths and for quantising, and backends that are a little off."""

import torch
from torch import nn
from torch._dynamo import register_backend
from torch.testing._internal.two_tensor import TwoTensor


@register_backend
def slightly_off(graph, _):
    def scaled(value):
        return value * 1.003 if torch.is_tensor(value) and value.is_floating_point() else value

    return lambda *inputs: [scaled(each) for each in graph(*inputs)]


@register_backend
def attends_evenly(graph, _):
    for node in graph.graph.nodes:
        if node.target is nn.functional.scaled_dot_product_attention:
            with graph.graph.inserting_before(node):
                node.update_arg(0, graph.graph.call_function(torch.zeros_like, node.args[:1]))
    graph.recompile()
    return graph.forward


def mlp():
    # With AVX-512, torch's int8 product segfaults in bfloat16 unless 16 divides the width.
    layers = nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 64)
    return nn.Sequential(*layers), torch.randn(32, 64)


def no_linear():
    return nn.Conv1d(2, 2, 1), torch.randn(1, 2, 4)


def unused_linear():
    model, x = no_linear()
    model.spare = nn.Linear(8, 8)
    return model, x


def quantised_by_hand():
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    model, x = mlp()
    quantize_(model, Int8DynamicActivationInt8WeightConfig(set_inductor_config=False))
    return model, x


def subclass_in_and_out():
    return nn.Tanh(), TwoTensor(torch.randn(4, 4), torch.randn(4, 4))


class Branching(nn.Module):
    def __init__(self, condition):
        super().__init__()
        self.linear, self.condition = nn.Linear(8, 8), condition

    def forward(self, x):
        return self.linear(x) if self.condition(x) else self.linear(x).tanh()


def by_sign():
    return Branching(lambda x: x.sum() > 0), torch.rand(4, 8)


def by_size():
    return Branching(lambda x: x.abs().max().item() < 20), torch.randn(4, 8)


def by_equality():
    return Branching(lambda x: torch.equal(x, x.abs())), torch.rand(4, 8)


def by_inequality():
    return Branching(lambda x: torch.equal(x, x.abs())), torch.randn(4, 8)


def by_selection():
    return Branching(lambda x: len(x[x > 50]) == 0), torch.randn(4, 8)


class Selecting(nn.Linear):
    def forward(self, x):
        return super().forward(x) + x[x > 0].sum()


def selecting():
    return Selecting(8, 8), torch.randn(4, 8)


def by_shape():
    return Branching(lambda x: x.shape[1] == 8), torch.randn(4, 8)


def by_nan():
    return Branching(lambda x: not x.isnan().any()), torch.randn(4, 8)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, scale):
        self.calls.add_(1)
        return {"scaled": self.linear(x).relu() * scale + self.calls, "shifted": x + 1}


def with_keywords_and_state():
    return Counting(), {"x": torch.randn(4, 8), "scale": 2.0}
