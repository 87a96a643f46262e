"""Models and backends that are the same on main, and each change in one way if IS_PR is set."""

import os

import torch
from torch import nn
from torch._dynamo import register_backend

IS_PR = "IS_PR" in os.environ


def one_bit_off(tensor):
    step = torch.zeros_like(tensor)
    first = tensor.detach().flatten()[0]
    step.view(-1)[0] = torch.nextafter(first, first + 1) - first
    return tensor + step


def backend(name, change, calls, on_main=False):
    def compile_graph(graph, _):
        def run(*inputs):
            made.append(None)
            is_changed = (IS_PR or on_main) and len(made) in calls
            return [change(each) if is_changed else each for each in graph(*inputs)]

        return run

    made = []
    register_backend(compile_graph, name)


for number in range(1, 6):
    backend(f"bit_in_call_{number}", one_bit_off, [number])
backend("always_wrong", lambda each: each * 1.0002, range(99), on_main=True)
backend("wrong_in_call_3", lambda each: each * 2, [3])


@register_backend
def bit_in_gradient(graph, _):
    def run(*inputs):
        views = [each.view_as(each) if torch.is_tensor(each) else each for each in inputs]
        for view in views:
            if IS_PR and getattr(view, "requires_grad", False):
                view.register_hook(one_bit_off)
        return graph(*views)

    return run


@register_backend
def spoils_eager(graph, _):
    if IS_PR:
        torch.tanh = torch.sigmoid
    return lambda *inputs: [one_bit_off(each) if IS_PR else each for each in graph(*inputs)]


@register_backend
def shares_outputs(graph, _):
    return lambda *inputs: [graph(*inputs)[0]] * 2 if IS_PR else graph(*inputs)


class Net(nn.Module):
    def __init__(self, after=lambda x: x):
        super().__init__()
        self.linear, self.unused, self.after = nn.Linear(32, 32), nn.Linear(1, 1), after

    def forward(self, x):
        return self.after(torch.tanh(self.linear(x)))


def net():
    return Net(), torch.randn(16, 32)


def other_weights():
    model, x = net()
    nn.init.constant_(model.unused.bias, IS_PR)
    return model, x


def other_eager():
    def after(x):
        return one_bit_off(x) if IS_PR and not torch.compiler.is_compiling() else x

    return Net(after), torch.randn(16, 32)


def two_outputs():
    return Net(lambda x: (x, x.clone())), torch.randn(16, 32)
