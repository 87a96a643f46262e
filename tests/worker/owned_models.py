"""Factories that compile and call as owners do. Its backends are wrong while FAULT is 1."""

import copy
import functools
import os
import threading
from dataclasses import dataclass

import torch
from functorch.compile import make_boxed_func
from torch import nn
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd
from torch.nn import functional

aten = torch.ops.aten
IS_ON = os.environ.get("FAULT") == "1"


def wrong_when(condition):
    def backend(graph, _):
        def call(*inputs):
            factor = 1.5 if IS_ON and condition([x for x in inputs if _is_data(x)]) else 1
            return [each * factor if _is_float(each) else each for each in graph(*inputs)]

        return call

    return backend


def _is_data(value):
    return torch.is_tensor(value) and not isinstance(value, nn.Parameter) and value.dim() > 1


def _is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


always = register_backend(wrong_when(lambda _: True), "always")
register_backend(wrong_when(lambda xs: any(len(x) % 2 for x in xs)), "odd_batches")
register_backend(wrong_when(lambda xs: any(x.shape[1] > 6 for x in xs if x.dim() == 3)), "long")
register_backend(wrong_when(lambda xs: any(x.shape[1] == 1 for x in xs if x.dim() == 3)), "decode")
register_backend(wrong_when(lambda xs: any(not x.is_contiguous() for x in xs)), "needs_packing")


@register_backend
def wrong_when_dynamic(graph, inputs):
    is_dynamic = any(isinstance(each, torch.SymInt) for each in inputs)
    return always(graph, inputs) if is_dynamic else graph.forward


@register_backend
def assumes_no_overlap(graph, _):
    return (lambda *inputs: graph(*map(torch.clone, inputs))) if IS_ON else graph.forward


@register_backend
def raises_on_odd_batches(graph, _):
    def call(*inputs):
        assert not (IS_ON and any(len(x) % 2 for x in inputs if _is_data(x))), "a ragged tail"
        return graph(*inputs)

    return call


@register_backend
def checks_its_mode(graph, inputs, mode=None):
    return always(graph, inputs) if mode == "reduce-overhead" else graph.forward


@register_backend
def wrong_in_captured_backward(graph, inputs):
    is_backward = torch._dynamo.compiled_autograd.in_compiled_autograd_region
    return always(graph, inputs) if is_backward else graph.forward


def _scaling(operator):
    def compiler(graph, _):
        for node in graph.graph.find_nodes(op="call_function", target=operator) if IS_ON else ():
            with graph.graph.inserting_before(node):
                scaled = graph.graph.call_function(aten.mul.Tensor, (node.args[0], 1.05))
            node.update_arg(0, scaled)
        graph.recompile()
        return make_boxed_func(graph.forward)

    return compiler


for _name, _forward, _backward in [
    ("wrong_tanh", aten.tanh.default, None),
    ("wrong_softmax", aten._softmax.default, None),
    ("wrong_gelu_backward", None, aten.gelu_backward.default),
    ("wrong_norm_backward", None, aten.native_layer_norm_backward.default),
]:
    _compilers = [_scaling(each or aten.erfinv.default) for each in (_forward, _backward)]
    register_backend(aot_autograd(fw_compiler=_compilers[0], bw_compiler=_compilers[1]), _name)


@register_backend
def wrong_silu(graph, _):
    """It goes by the function that Dynamo saw."""
    for node in graph.graph.find_nodes(op="call_function", target=functional.silu):
        node.target = functional.mish if IS_ON else node.target
    graph.recompile()
    return graph.forward


def _net():
    return nn.Sequential(nn.Linear(8, 8), nn.Sequential(nn.Linear(8, 8), nn.GELU()))


def _x(*shape):
    return (torch.randn(*(shape or (4,)), 8),)


def plain():
    return _net(), _x()


def many_operators():
    layers = [nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 8), nn.SiLU(), nn.Softmax(-1), nn.Tanh()]
    return nn.Sequential(nn.Linear(8, 8), *layers, nn.Linear(8, 8)), _x()


def whole():
    return torch.compile(_net(), backend="always"), _x()


def by_region():
    net = _net()
    net[1] = torch.compile(net[1], backend=always, fullgraph=True)
    return net, _x()


class _Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.gain = nn.Linear(8, 8), 1.0

    def forward(self, x, scale=1.0, *, squash=False):
        y = self.linear(x) * scale * self.gain
        return y.tanh() if squash else y

    def twice(self, x):
        return self(self(x))


def in_place():
    layer = _Layer()
    layer.compile(backend="always")
    return nn.Sequential(layer, nn.GELU()), _x()


def by_forward():
    layer = _Layer()
    layer.forward = torch.compile(layer.forward, backend="always")
    return layer, _x()


@torch.compile(backend="always")
def _helper(x):
    return x.sin()


def by_helper():
    return (lambda x: _helper(x) + 1), _x()


def by_hook():
    return {"model": _Layer(), "inputs": _x(), "compile": lambda m: m.compile(backend="always")}


def with_cond():
    """torch.cond calls torch.compile, which does not make it the owner's."""
    return (lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))), _x()


def with_a_compiled_loss():
    return _net(), _x(), torch.compile(torch.sum, backend="eager")


def closure():
    net, shift = _net(), torch.randn(8)
    return (lambda x: net(x) @ torch.diag(shift)), _x()


_GLOBAL = torch.linspace(-1, 1, 64).view(8, 8)


def _project(x, power):
    return (x @ _GLOBAL) ** power


def partial_with_a_global():
    return functools.partial(_project, power=2), _x()


def method():
    return _Layer().twice, _x()


class _Pipeline:
    def __init__(self):
        self.net, self.lock = _net(), threading.Lock()
        self.fast = torch.compile(self.slow, backend="always")

    def slow(self, x):
        return self.net(x)

    def run(self, x):
        return self.fast(x) + 1


def method_of_an_object():
    return _Pipeline().run, _x()


def lengths():
    calls = [(*_x(2, 4), 0.5), {"x": _x(2, 6)[0], "squash": True}, _x(2, 9), _x(2, 4)]
    return {"model": _Layer(), "calls": calls}


def shared_lengths():
    return {"model": _Layer(), "calls": [_x(2, 4), _x(3, 9)]}


@dataclass
class _Cache:
    keys: torch.Tensor


class _Decoder(_Layer):
    def forward(self, x, cache, mask):
        cache.keys = torch.cat([cache.keys, x], 1)
        return (self.linear(cache.keys) * mask).sum(1, keepdim=True)


def with_a_cache():
    """The mask fits only a cache that has not grown."""
    return _Decoder(), (*_x(2, 1), _Cache(*_x(2, 3)), torch.ones(4, 1))


def shared_cache():
    cache = _Cache(*_x(2, 2))
    calls = [(*_x(2, new), cache, torch.ones(total, 1)) for new, total in ((3, 5), (1, 6))]
    return {"model": _Decoder(), "calls": calls}


def from_transformers():
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=32)
    model = transformers.GPT2LMHeadModel(config).eval()
    with torch.no_grad():
        cache = model(torch.randint(32, (2, 3))).past_key_values
    text = transformers.BatchEncoding({"inputs_embeds": _x(2, 1)[0]})
    return (lambda text, cache: model(**text, past_key_values=cache).logits), (text, cache)


def generation():
    def step(layer, x):
        first = layer.twice(x)
        layer.gain += 1
        return {"prefill": first, "decode": layer(first[:, -1:])}

    return {"model": _Layer(), "inputs": _x(2, 4), "step": step}


def with_an_encoder():
    """The step calls a submodule itself, and holds a tensor."""
    model, mixing = _Layer(), torch.randn(8, 8)
    model.encoder = nn.Tanh()

    def step(given, x):
        yield given(given.encoder(x @ mixing))

    return {"model": model, "inputs": _x(), "step": step}


def stepping_a_wrapper():
    net = _net()
    compiled = torch.compile(net, backend="wrong_gelu_backward")

    def step(_, x):
        with torch.compiler.set_stance("default"):
            return compiled(x)

    return {"model": net, "inputs": _x(), "step": step}


def bypassing():
    return {"model": torch.compile(_Layer()), "inputs": _x(), "step": lambda m, x: m.twice(x)}


def sliced():
    return _Layer(), torch.randn(4, 16)[:, 3:11]


def expanded():
    return _Layer(), torch.randn(1, 8).expand(4, 8)


def overlapping():
    x = torch.randn(5, 8)
    return (lambda a, b: a.mul_(2) + b), (x[:4], x[1:])


def marked():
    (x,) = _x()
    torch._dynamo.mark_dynamic(x, 0)
    return _Layer(), x


def many_static_sizes():
    compile_ = functools.partial(torch.compile, backend="odd_batches", dynamic=False)
    calls = [_x(size) for size in range(8, 40, 4)]
    return {"model": _Layer(), "calls": calls, "compile": compile_}


def training_a_stranger():
    stranger = nn.Linear(8, 8)

    class Borrowing(_Layer):
        def forward(self, x):
            return stranger(self.linear(x))

    return Borrowing(), _x()


def compiling_a_copy():
    def compile_(model):
        return torch.compile(copy.deepcopy(model), backend="eager")

    return {"model": _Layer(), "inputs": _x(), "compile": compile_}


def sequence():
    return _Layer(), _x(2, 6)


def one_size():
    return (lambda x: x.view(32).cumsum(0)), _x()


class _Branching(_Layer):
    def forward(self, x):
        return self.linear(x) if len(x) == 4 else x


def fixed_by_export():
    return _Branching(), _x()


def breaking():
    def model(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    return model, _x()


def reporting_caches():
    def step(layer, x):
        from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
        from torch._inductor.codecache import FxGraphCache

        folders = [each._get_tmp_dir() for each in (FxGraphCache, AOTAutogradCache)]
        before, result = [os.path.isdir(each) for each in folders], layer(x)  # noqa: PTH112
        print("caches:", before, [os.path.isdir(each) for each in folders])  # noqa: PTH112
        return result

    return {"model": _Layer(), "inputs": _x(), "step": step}


def misspelt():
    return {"model": _net(), "input": _x()}


def both():
    return {"model": _net(), "inputs": _x(), "calls": [_x()]}


def a_class():
    return _Layer, _x()


def bad_hook():
    return {"model": _net(), "inputs": _x(), "compile": lambda m: torch.compile(m, mod="x")}


def needs_arguments(width):
    return nn.Linear(width, width), _x()


def bad_call():
    return {"model": _net(), "calls": [_x(), (torch.randn(4, 3),)]}
