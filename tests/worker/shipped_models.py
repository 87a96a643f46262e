"""Ordinary models, and compilers that are wrong where a tidied stand-in would not show it."""

import itertools
import logging
import time

import torch
from functorch.compile import make_boxed_func
from torch import nn
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd

aten = torch.ops.aten


class Layers(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.first, self.second = body, nn.Linear(12, 12), nn.Linear(12, 12)

    def forward(self, *inputs):
        return self.body(self, *inputs)


def _model(body, *more):
    return Layers(body), (torch.randn(10, 12), *more)


def plain():
    return _model(lambda net, x: net.second(net.first(x).sigmoid()))


def kinked():
    return _model(lambda net, x: net.second(net.first(x).sigmoid()).relu())


def dropout():
    return nn.Sequential(nn.Linear(12, 12), nn.Dropout(0.25)), (torch.randn(10, 12),)


def second_output():
    return _model(lambda net, x: {"logits": net.first(x), "gate": net.second(x).sigmoid()})


def doubles():
    model, (x,) = plain()
    return model.double(), (x.double(),)


def halves():
    model, (x,) = plain()
    return model.bfloat16(), (x.bfloat16(),)


def cast_elsewhere():
    return _model(lambda net, x: (net.first(x).half(), net.second(x).sigmoid()))


def switches():
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("high")
    return plain()


def history():
    def body(net, x):
        net.seen = {"gates": [net.first(x).sigmoid()]}
        return net.second(x)

    return _model(body)


def counter():
    def body(net, x):
        net.calls += 1
        return net.first(x)

    model, inputs = _model(body)
    model.calls = 0
    return model, inputs


def forgotten_counter():
    model, inputs = counter()

    def forgetting(given):
        compiled = torch.compile(given, backend="eager")
        return lambda x: (compiled(x), setattr(given, "calls", 0))[0]

    return {"model": model, "inputs": inputs, "compile": forgetting}


_TABLES, _SHAPES = {}, []


def _table(size):
    if size not in _TABLES:
        _TABLES[size] = torch.arange(size)
    return _TABLES[size]


def harmless_state():
    """Each of these differs between eager and the compiled model, and none is a fault."""

    def body(net, x):
        if not torch.compiler.is_compiling():
            net.last = x.sum()
            _SHAPES.append(len(x))
        logging.getLogger("model").debug("called")
        net.started = torch.tensor(time.time(), dtype=torch.float64)
        net.kept = net.first(x) + _table(12)
        net.largest = torch.maximum(net.largest, net.kept.detach().amax(0))
        net.log.append(net.kept.detach())
        return net.kept

    model, inputs = _model(body)
    model.largest, model.log = torch.zeros(12), []
    return model, inputs


def mask():
    return _model(lambda net, x, kept: net.first(x) * kept, torch.ones(12, dtype=torch.bool))


def offsets():
    def body(net, x, starts):
        return nn.functional.embedding_bag(torch.arange(10), net.first(x), starts)

    return _model(body, torch.tensor([0, 3, 7]))


def timestep():
    return _model(lambda net, x, step: net.first(x) * (step / 100).cos(), torch.tensor(500))


def fixed_input():
    def body(net, x, version):
        torch._assert(version == 3, "only version 3")
        return net.first(x)

    return _model(body, torch.tensor(3))


def marked():
    model, (x,) = plain()
    torch._dynamo.mark_dynamic(x, 0)
    return model, (x,)


def recurrent():
    model = nn.LSTM(4, 4)
    return {"model": model, "inputs": (torch.randn(3, 2, 4),), "compile": torch.compile}


def _wrong(name, call):
    register_backend(lambda graph, _: call(graph), name)


def _in_graphs(name, operator, change, backward=False):
    def spoil(graph, _):
        for node in graph.graph.find_nodes(op="call_function", target=operator):
            node.target = lambda *args: change(operator(*args))
        graph.recompile()
        return make_boxed_func(graph.forward)

    def keep(graph, _):
        return make_boxed_func(graph.forward)

    compilers = (keep, spoil) if backward else (spoil, keep)
    register_backend(aot_autograd(fw_compiler=compilers[0], bw_compiler=compilers[1]), name)


def _remembering(graph):
    kept = {}

    def call(*inputs):
        small = [torch.is_tensor(each) and not each.is_floating_point() for each in inputs]
        return graph(*(kept.setdefault(n, e) if small[n] else e for n, e in enumerate(inputs)))

    return call


def _one_buffer(graph):
    kept = []

    def call(*inputs):
        (result,) = graph(*inputs)
        kept.append(result)
        return (kept[0].copy_(result),)

    return call


def _hanging(graph):
    calls = itertools.count()
    return lambda *inputs: graph(*inputs) if next(calls) < 2 else time.sleep(3600)


def _short_of(size):
    return lambda graph: lambda *inputs: [each * (len(each) not in size) for each in graph(*inputs)]


def _steep(name, first, then):
    factors = itertools.chain(first, itertools.cycle(then))
    _in_graphs(name, aten.sigmoid_backward.default, lambda t: next(factors) * t, backward=True)


_steep("steep_gate", [], [1.005])
_steep("steep_once", [1.005], [1])
_steep("steep_later", [1, 1], [1.005])
_steep("steep_second", [], [1, 1.005])
_steep("steep_in_turn", [1, 1], [1.005, 1])
_in_graphs("doubles_dropout", aten.native_dropout_backward.default, lambda t: 2 * t, backward=True)
_in_graphs("high_gate", aten.sigmoid.default, lambda t: 1.0002 * t)
_in_graphs("narrow_gate", aten.sigmoid.default, lambda t: t.float().to(t.dtype))
_wrong("remembers_integers", _remembering)
_wrong("one_buffer", _one_buffer)
_wrong("hangs_later", _hanging)
_wrong("zero_at_one", _short_of({1}))
_wrong("zero_when_small", _short_of({2, 3}))
