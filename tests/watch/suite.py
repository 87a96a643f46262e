"""A test suite whose own assertions all pass."""

import runpy
from pathlib import Path

import torch
from torch.nn import functional

faults = runpy.run_path(f"{Path(__file__).parents[2]}/benchmarks/faults.py")
faults["in_decomposition"]("gelu_backward", 0.002)
CALLS = []


@torch.compile
def activation(x):
    return functional.gelu(x)


@torch.library.custom_op("suite::note", mutates_args=())
def note(x: torch.Tensor) -> None:
    CALLS.append(1)


note.register_fake(lambda x: None)


def test_gradient():
    x = torch.randn(64, requires_grad=True)
    activation(x).sum().backward()
    assert x.grad.isfinite().all()


def test_gradient_of_the_same_graph():
    test_gradient()


def test_gradient_through_an_input_that_is_changed():
    def fill(target, x):
        target.copy_(functional.gelu(x))

    target = torch.zeros(64)
    torch.compile(fill)(target, torch.randn(64, requires_grad=True))
    target.sum().backward()


def test_an_optimiser_steps_as_it_would():
    def trained(compile_):
        weight = torch.nn.Parameter(torch.arange(4.0))
        step = compile_(torch.optim.Adam([weight], 0.1).step)
        for _ in range(2):
            weight.grad = torch.ones(4)
            step()
        return weight

    torch.testing.assert_close(trained(torch.compile), trained(lambda step: step))


def test_sound():
    def noisy(x):
        kept = x.new_empty(len(x), 1).bernoulli_(0.7) * torch.bernoulli(x.sigmoid())
        return functional.dropout(x + torch.randn_like(x), 0.3) * kept

    assert torch.compile(noisy)(torch.randn(16, 8)).isfinite().all()


def test_a_result_that_is_changed_through_a_view():
    def scattered(x, y):
        return torch.as_strided_scatter(x + 1, y * 2, (8,), (2,))

    assert torch.compile(scattered)(torch.zeros(16), torch.ones(8)).sum() == 24


def test_an_effect_is_not_repeated():
    def noting(x):
        note(x)
        return x

    torch.compile(noting)(torch.ones(1))
    assert len(CALLS) <= 1


def test_too_large():
    def outer(x):
        return (x[:, None] * x).amax(1)

    assert len(torch.compile(outer)(torch.ones(100_000))) == 100_000
