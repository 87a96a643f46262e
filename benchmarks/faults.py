"""Plants faults inside Inductor. A worker imports this through a one-line setup file."""

import importlib
import re

import torch
from torch._inductor import async_compile, config, decomposition, lowering

aten = torch.ops.aten


@torch.library.custom_op("faults::damage", mutates_args=())
def damage(x: torch.Tensor, kind: str, amount: float) -> torch.Tensor:
    damaged = x.clone()
    if kind == "scale":
        damaged.mul_(1 + amount)
    elif kind == "zero_element":
        damaged[tuple(size // 2 for size in x.shape)] = 0
    elif kind == "zero_channel":
        damaged[:, 0] = 0
    elif kind == "shift":
        damaged.copy_(x.roll(1, 1))
    else:
        damaged.copy_(x.to(getattr(torch, kind)))
    return damaged


damage.register_fake(lambda x, kind, amount: torch.empty_like(x))


def in_lowering(operator: str, amount: float, only: str | None = None) -> None:
    """Scale what an operator's lowering returns, if wanted in one dtype alone."""
    packet = getattr(aten, operator)
    multiply = lowering.lowerings[aten.mul.Tensor]

    def wrap(original):
        def faulty(*args, **kwargs):
            result = original(*args, **kwargs)
            is_spared = only and result.get_dtype() != getattr(torch, only)
            return result if is_spared else multiply(result, 1 + amount)

        return faulty

    for overload in (getattr(packet, name) for name in packet.overloads()):
        if overload in lowering.lowerings:
            lowering.lowerings[overload] = wrap(lowering.lowerings[overload])


def in_decomposition(operator: str, amount: float) -> None:
    """Scale the first result of an operator's decomposition."""
    overload = getattr(aten, operator).default
    original = decomposition.decompositions[overload]

    def faulty(*args, **kwargs):
        result = original(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            return result * (1 + amount)
        return (result[0] * (1 + amount), *result[1:])

    decomposition.decompositions[overload] = faulty


def in_pass(operator: str, kind: str, amount: float = 0.0, backward: bool = False) -> None:
    """Damage the result of the middle one of an operator's calls, in a post-grad pass."""

    def faulty(graph):
        is_backward = any(node.name.startswith("tangents") for node in graph.nodes)
        nodes = graph.find_nodes(op="call_function", target=getattr(aten, operator).default)
        if nodes and is_backward == backward:
            node = nodes[len(nodes) // 2]
            with graph.inserting_after(node):
                if kind == "times":
                    damaged = graph.call_function(aten.mul.Tensor, (node, 1 + amount))
                else:
                    operands = node, kind, amount
                    damaged = graph.call_function(torch.ops.faults.damage.default, operands)
            damaged.meta = dict(node.meta)
            node.replace_all_uses_with(damaged, lambda user: user is not damaged)

    config.post_grad_custom_post_pass = faulty


def in_code(pattern: str, replacement: str) -> None:
    """Edit the generated C++ on its way to the compiler."""
    original = async_compile.AsyncCompile.cpp_pybinding

    def faulty(self, argument_types, source, *rest, **options):
        return original(
            self, argument_types, re.sub(pattern, replacement, source), *rest, **options
        )

    async_compile.AsyncCompile.cpp_pybinding = faulty


def relu_bug(kind: str) -> None:
    config.cpp.inject_relu_bug_TESTING_ONLY = config.triton.inject_relu_bug_TESTING_ONLY = kind


def capturable_adam() -> None:
    """No fault: gives a CPU the Adam that CUDA gets."""
    adam = importlib.import_module("torch.optim.adam")
    adam._get_capturable_supported_devices = lambda **_: ["cpu"]
