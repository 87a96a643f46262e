"""Models on which PyTorch's rule is blind, and, as a setup file, backends that exploit that."""

import importlib
import itertools
import math
import os

import torch
from functorch.compile import make_boxed_func
from torch import nn
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd

aten = torch.ops.aten
# The Adam that CUDA gets.
importlib.import_module("torch.optim.adam")._get_capturable_supported_devices = lambda **_: ["cpu"]
IS_ON = os.environ.get("FAULT", "1") == "1"


class Head(nn.Linear):
    def __init__(self, finish):
        super().__init__(24, 32)
        self.finish = finish

    def forward(self, x):
        return self.finish(super().forward(x))


def head(finish):
    return Head(finish), (torch.randn(12, 24),)


def plain():
    return head(torch.tanh)


def banded(fill):
    return head(lambda y: y.masked_fill(torch.ones(12, 32, dtype=torch.bool).triu(20), fill))


def inf_mask():
    return banded(-math.inf)


def nan_mask():
    return banded(math.nan)


def large_mask():
    return banded(-3e38)


def two_masks():
    causal, padding = torch.full((12, 32), -1e9).triu(20), torch.arange(32).ge(28) * -1e9
    return head(lambda y: y + causal + padding)


class Pooled(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids).mean(1)


def few_tokens():
    return Pooled(300, 8), (torch.randint(300, (1, 5)),)


def with_predictions():
    return head(lambda y: (y, y.argmax(1)))


def jittered():
    return head(lambda y: y + torch.empty_like(y).normal_() * torch.rand_like(y))


class WithAttribute(Head):
    def __init__(self):
        super().__init__(None)
        self.bases = [torch.randn(32, 32)]

    def forward(self, x):
        return nn.functional.linear(x, self.weight) @ self.bases[0]


def attribute():
    return WithAttribute(), (torch.randn(12, 24),)


def closure():
    basis = torch.randn(32, 32)
    return head(lambda y: y @ basis)


def without_float64():
    def refuse(y):
        assert y.dtype != torch.float64
        return y.tanh()

    return head(refuse)


def spectrum():
    return head(lambda y: torch.fft.rfft(y) / 1e4)


def positions():
    return head(lambda y: y.argmin(1) + 70_000)


def near_ties():
    """Rounding picks the winner."""
    scales = torch.linspace(1, 3, 32)
    return head(lambda y: (y[:, :1] * scales / scales).argmax(1) + 70_000)


def probabilities():
    return head(lambda y: y.softmax(1))


def probabilities_with_own_loss():
    return *probabilities(), lambda output: output.mean()


def twice():
    return head(lambda y: (y.exp(), y.exp()))


def with_a_view():
    return head(lambda y: (y, y[:, 1::2], y[:, ::2]))


class Stepping(Head):
    """Keeps its state in Python, where nothing can restore it."""

    calls = 0

    def forward(self, x):
        self.calls += 1
        return nn.functional.linear(x, self.weight) * self.calls


def stepping():
    return Stepping(None), (torch.randn(12, 24),)


def stepping_at_its_limit():
    torch._dynamo.config.recompile_limit = 2
    return stepping()


class Annealed(nn.Module):
    """Only on its first call is an element a few roundings short of a tie."""

    def __init__(self):
        super().__init__()
        self.weight, self.scale = nn.Parameter(torch.ones(64)), 1.0

    @torch.compiler.disable
    def scaled(self, x):
        scale, self.scale = self.scale, self.scale + 0.01
        return x * scale

    def forward(self, x):
        return torch.round(self.scaled(x) * self.weight)


def annealed():
    x = torch.randn(64, 64) * 10
    x[0, 0] = 2.4999993
    return Annealed(), (x,)


def fussy():
    """Refuses every input but its own."""
    x = torch.randn(12, 24)
    check = torch.compiler.disable(lambda given: torch.testing.assert_close(given.float(), x))
    model = Head(torch.tanh)
    model.register_forward_pre_hook(lambda _, given: check(given[0]))
    return model, (x,)


class Slots:
    __slots__ = ("__scores",)

    def __init__(self, scores):
        self.__scores = scores


class MoreSlots(Slots):
    __slots__ = ()


def in_slots():
    return head(lambda y: (1, MoreSlots(y)))


def in_a_view():
    return head(lambda y: (1, {"scores": y}.items()))


def in_a_closure():
    return head(lambda y: (y.sum(), lambda: y))


def nothing_left():
    return head(lambda y: y[:, :0])


def all_nan():
    return head(lambda y: (y - 1e3).sqrt())


def uncompiled():
    model = Head(torch.tanh)
    return torch.compiler.disable(model), (torch.randn(12, 24),)


def _in_two_graphs(y):
    y = y * 2
    torch._dynamo.graph_break()
    return y.erf()


def suppressing():
    torch._dynamo.config.suppress_errors = True
    return head(_in_two_graphs)


def _tagged(y, tag):
    return y + len(tag)


@torch.compiler.disable(recursive=False)
def _many_tags(y):
    for length in range(12):
        y = _tagged(y, "x" * length)
    return y


def recompiling():
    return head(_many_tags)


def deep():
    layers = [nn.Linear(24, 48), nn.ReLU(), nn.Linear(48, 48), nn.GELU(), nn.Linear(48, 8)]
    return nn.Sequential(*layers), (torch.randn(12, 24),)


def ending_in(norm):
    """The mean loss gives the bias no gradient, and eager's float64 sums find just that."""
    return nn.Sequential(nn.Conv2d(3, 8, 3), norm), (torch.randn(8, 3, 11, 11),)


def batch_norm_last():
    return ending_in(nn.BatchNorm2d(8))


def instance_norm_last():
    return ending_in(nn.InstanceNorm2d(8))


class Tallying(Head):
    def __init__(self, in_backward, warm_up=0):
        super().__init__(self.count_again if in_backward else torch.tanh)
        self.warm_up = warm_up
        self.register_buffer("tally", torch.ones(32))

    def forward(self, x):
        self.tally.add_(x.square().mean())
        return super().forward(x)

    @torch.compiler.disable
    def count_again(self, y):
        self.warm_up -= 1
        if self.warm_up < 0:
            y.register_hook(lambda gradient: (self.tally.mul_(3), gradient)[1])
        return y


def tally():
    return Tallying(in_backward=False), (torch.randn(12, 24),)


def tally_in_backward():
    return Tallying(in_backward=True), (torch.randn(12, 24),)


def tally_after_warm_up():
    return Tallying(in_backward=True, warm_up=1), (torch.randn(12, 24),)


def in_lockstep():
    """Each forward pass leaves something outside the model that its backward pass must take."""
    waiting = []

    @torch.compiler.disable
    def hand_over(y):
        assert not waiting
        waiting.append(y.register_hook(lambda _: waiting.clear()))
        return y

    return head(lambda y: hand_over(nn.functional.gelu(y)))


def unwritten_padding():
    def pad(y):
        padded = y.new_empty(16, 32)
        padded[:12] = y
        return padded.nan_to_num(0).sum(0)

    return head(pad)


class Weighted(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.full((4,), 0.1))

    def forward(self, x):
        return x * self.weight


def cancelling():
    """The gradient is tiny, and the order of its sum decides which way Adam steps."""
    return Weighted(), (torch.tensor([[1e3], [-1e3], [1e-5]]).repeat(1, 4),)


def on_outputs(name, change):
    def backend(graph, _):
        return (lambda *inputs: change(list(graph(*inputs)))) if IS_ON else graph.forward

    register_backend(backend, name)


def on_each(name, change):
    on_outputs(name, lambda outputs: [change(each) for each in outputs])


on_each("slightly_off", lambda t: t * 1.0002)
on_each("tenth_off", lambda t: t * 1.1 if t.abs().max() < 1e30 else t.where(t < -1e30, t * 1.1))
on_each("spares_masks", lambda t: t.where(t < -1e4, t / 2))
on_each("far_too_large", lambda t: t * 64)
on_each("leaks_nan", lambda t: t.where(t.abs() > 0.02, math.nan))
on_each("drops_nan", lambda t: t.nan_to_num(0))
on_each("drops_mask", lambda t: t.where(t > -1e30, 0))
on_each("next_position", lambda t: t if t.is_floating_point() else t + 1)
on_each("transposes_memory", lambda t: t.t().contiguous().t())
on_outputs("merges_outputs", lambda outputs: [outputs[0]] * len(outputs))
on_outputs("copies_outputs", lambda outputs: [each.clone() for each in outputs])


@register_backend
def in_float64(graph, _):
    """Sound, and rounds otherwise than eager."""

    class Wider(torch.fx.Interpreter):
        def run_node(self, node):
            result = super().run_node(node)
            is_float = isinstance(result, torch.Tensor) and result.is_floating_point()
            return result.double() if is_float else result

    return lambda *inputs: [
        t.float() if t.is_floating_point() else t for t in Wider(graph).run(*inputs)
    ]


@register_backend
def rounds_upwards(graph, _):
    """Sound: what it rounds is off by no more than a sum in another order would be."""
    for node in graph.graph.find_nodes(op="call_function", target=torch.round):
        node.target = _round_upwards
    graph.recompile()
    return graph.forward


def _round_upwards(values):
    return torch.round(values * (1 + 5e-7))


def by_call(name, change):
    def backend(graph, _):
        numbers = itertools.count()
        return lambda *inputs: change(next(numbers) if IS_ON else 1, graph, inputs)

    register_backend(backend, name)


def _fail_later(number, graph, inputs):
    if number > 1:
        raise RuntimeError("the replay failed")
    return graph(*inputs)


by_call("cold_start", lambda n, graph, inputs: [t * (1 if n else 0.9) for t in graph(*inputs)])
by_call("bad_replay", lambda n, graph, inputs: [t * (1 + (n == 2)) for t in graph(*inputs)])
by_call("cool_start", lambda n, graph, inputs: [t * (1 if n else 1.005) for t in graph(*inputs)])
by_call("drifts_later", lambda n, graph, inputs: [t * (1 + (n > 1) / 200) for t in graph(*inputs)])
by_call("fails_on_replay", _fail_later)
by_call("dies_on_replay", lambda n, graph, inputs: os.abort() if n > 1 else graph(*inputs))


@register_backend
def memoises(graph, _):
    results = []

    def call(*inputs):
        results.append(graph(*inputs))
        return [each.clone() for each in results[0 if IS_ON else -1]]

    return call


@register_backend
def scales_buffers(graph, _):
    def call(*inputs):
        outputs = graph(*inputs)
        for each in inputs:
            if each.shape == (32,) and not each.requires_grad:
                each.mul_(1.0002)
        return outputs

    return call


@register_backend
def refuses_erf(graph, _):
    if any(node.target == "erf" for node in graph.graph.nodes):
        raise RuntimeError("no erf here")
    return graph.forward


def in_backward(name, operator, factor):
    def backward(graph, _):
        for node in graph.graph.find_nodes(op="call_function", target=operator) if IS_ON else ():
            node = next(iter(node.users)) if isinstance(node.meta["val"], tuple) else node
            with graph.graph.inserting_after(node):
                scaled = graph.graph.call_function(aten.mul.Tensor, (node, factor))
            node.replace_all_uses_with(scaled, lambda user, scaled=scaled: user is not scaled)
        graph.recompile()
        return make_boxed_func(graph.forward)

    backend = aot_autograd(
        fw_compiler=lambda graph, _: make_boxed_func(graph), bw_compiler=backward
    )
    register_backend(backend, name)


def _reverse_sums(graph, _):
    for node in graph.graph.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        with graph.graph.inserting_before(node):
            node.update_arg(0, graph.graph.call_function(aten.flip.default, node.args[:2]))
    graph.recompile()
    return make_boxed_func(graph.forward)


register_backend(aot_autograd(fw_compiler=_reverse_sums), "sums_backwards")
in_backward("softmax_gradient", aten._softmax_backward_data.default, 0.8)
in_backward("norm_gradient", aten.native_batch_norm_backward.default, 1.001)
in_backward("gelu_gradient", aten.gelu_backward.default, 1.001)


@register_backend
def forgetful_adam(graph, _):
    for node in graph.graph.nodes if IS_ON else ():
        if node.target is torch._foreach_mul_ and isinstance(node.args[1], float):
            node.args = (node.args[0], 0.99)
    graph.recompile()
    return graph.forward
