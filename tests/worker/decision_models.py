"""Outcomes that rounding decides in bfloat16, and the same outcomes gone wrong."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import torch
from torch._inductor import lowering

faults = SimpleNamespace(**runpy.run_path(f"{Path(__file__).parents[2]}/benchmarks/faults.py"))


def _scored(use):
    """Eager rounds the scores three times and the compiler once, and many are near-ties."""
    return lambda x, y: use(x * 1.3 + y.erf() + 3), (torch.randn(64, 99), torch.randn(64, 99))


def _count(scores):
    return (scores > 4.3).sum()


def _top_k(scores):
    return scores.masked_fill(scores < scores.topk(50)[0][:, -1:], -torch.inf)


def _swap(name, other):
    for overload in ("Tensor", "Scalar"):
        wrong = lowering.lowerings[getattr(getattr(torch.ops.aten, other), overload)]
        lowering.lowerings[getattr(getattr(torch.ops.aten, name), overload)] = wrong


def routed():
    """The first token scores 1.003 and 1.002. Eager rounds both to 1, and Inductor the first."""

    def route(x, y, router, experts):
        chosen = ((x[:, :2] @ router).abs() + y).argmax(-1)
        return (experts[chosen] * x).erf()

    x, y = torch.randn(64, 99), torch.tensor([0.0, 99.0]).repeat(64, 1)
    x[0, :2], y[0] = torch.tensor([[1, 0.003], [0, 0.002]])
    return route, (x, y, torch.tensor([[1.0, 1], [1, 0]]), torch.randn(2, 99))


def routed_and_wrong_in_another_row():
    route, inputs = routed()

    def wrong(*given):
        row = torch.arange(64, device=given[0].device)[:, None] == 9
        return route(*given) + torch.compiler.is_compiling() * row

    return wrong, inputs


def picks():
    return _scored(lambda scores: (scores + 30).argmax(-1).tolist())


def labels():
    return _scored(lambda scores: [f"class {n}" for n in (scores + 30).argmax(-1).tolist()])


def count():
    return _scored(lambda scores: _count(scores).item())


def kept_rows():
    return _scored(lambda scores: scores[scores > 4.3])


def top_k():
    return _scored(_top_k)


def in_top_k():
    return _scored(lambda scores: ~(scores < scores.topk(50)[0][:, -1:]))


def count_from_a_wrong_kernel():
    faults.in_lowering("erf", 0.2)
    return count()


def count_that_is_one_off():
    return _scored(lambda scores: (_count(scores) + torch.compiler.is_compiling()).item())


def _kept_from_the_first_call(model, inputs):
    """As when Dynamo keeps a value that it should have guarded. Every link still holds."""
    compiled, first = torch.compile(model), []

    def stale(*given):
        first[:] = first or [each.clone() for each in given]
        return compiled(*first)

    return {"model": model, "inputs": inputs, "compile": lambda _: stale}


def count_of_the_first_call():
    return _kept_from_the_first_call(*count())


def picks_of_the_first_call():
    return _kept_from_the_first_call(*picks())


def rows_of_the_first_call():
    return _kept_from_the_first_call(*kept_rows())


def top_k_that_drops_the_last():
    _swap("lt", "le")
    return top_k()


def in_top_k_but_for_the_last():
    _swap("lt", "le")
    return in_top_k()


def top_k_with_nan():
    def spoilt(scores):
        return _top_k(scores) * (scores > 3 if torch.compiler.is_compiling() else 1)

    return _scored(spoilt)


def _on_other_values(spoil, model, inputs):
    """The first inputs get the right answer, so every link holds on them."""
    first = []

    def compile_it(model):
        compiled = torch.compile(model)

        def call(*given):
            first[:] = first or [given[0].clone()]
            return compiled(*given) if given[0].equal(first[0]) else spoil(compiled(*given))

        return call

    return {"model": model, "inputs": inputs, "compile": compile_it}


def zeros_in_the_kept_rows():
    return _on_other_values(torch.zeros_like, *kept_rows())


def nan_in_the_kept_rows():
    return _on_other_values(lambda rows: rows * torch.nan, *kept_rows())


def a_few_wrong_picks():
    model = _scored(lambda scores: (scores + 30).argmax(-1))
    return _on_other_values(lambda picks: picks.index_fill(0, torch.arange(4), -1), *model)


def filtered():
    return lambda x, y: (y + 1)[x > 1], (torch.randn(64, 99), torch.randn(64, 99))


def masked():
    return lambda x, y: (y + 1).masked_fill(x < 1, -torch.inf), filtered()[1]


def top_k_by_a_finite_mask():
    return _scored(lambda scores: _top_k(scores).clamp(min=-1e4))


def scaled_behind_a_filter():
    return _on_other_values(lambda rows: rows * 1.5, *filtered())


def scaled_behind_a_mask():
    return _on_other_values(lambda scores: scores * 1.5, *masked())


def scaled_behind_a_finite_mask():
    model, inputs = masked()
    return _on_other_values(
        lambda scores: scores.where(scores < -9000, scores * 1.5),
        lambda x, y: model(x, y).clamp(min=-1e4),
        inputs,
    )


def kept_roots():
    scores, inputs = _scored(lambda scores: scores)
    return lambda x, y, z: z.sqrt()[scores(x, y) > 4.3], (*inputs, torch.rand(64, 99) + 1)


def kept_roots_that_are_wrong_below_one():
    sqrt = torch.ops.aten.sqrt.default
    right, at_least = lowering.lowerings[sqrt], lowering.lowerings[torch.ops.aten.maximum.default]
    lowering.lowerings[sqrt] = lambda x: right(at_least(x, 0.9))
    return kept_roots()


class _Selecting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(99))

    def forward(self, x, y):
        return (y * self.scale)[x * 1.3 + y.erf() + 3 > 4.3]


def trained_rows():
    return _Selecting(), filtered()[1]


def trained_rows_with_a_gradient_reversed():
    return _on_other_values(lambda rows: 2 * rows.detach() - rows, *trained_rows())
