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
