"""A setup file with out-of-tree backends that misbehave in known ways."""

import itertools
import os

from torch._dynamo import register_backend

compiles = itertools.count()


def offset(graph, amounts):
    def run(*inputs):
        amount = next(amounts)
        return [output + amount for output in graph(*inputs)]

    return run


@register_backend
def wrong_on_first_call(graph, _):
    return offset(graph, itertools.chain([1], itertools.repeat(0)))


@register_backend
def wrong_on_first_compile(graph, _):
    return offset(graph, itertools.repeat(0.002 if next(compiles) == 0 else 0))


@register_backend
def follows_autotuning(graph, _):
    is_distorted = os.environ.get("TORCHINDUCTOR_DISTORT_BENCHMARKING_RESULT") == "inverse"
    return offset(graph, itertools.repeat(1e-6 * is_distorted))
