"""A setup file that registers an out-of-tree backend, here one that rewrites ReLU as a clamp."""

import torch
from functorch.compile import make_boxed_func
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd


def compile_graph(graph_module, example_inputs):
    for node in graph_module.graph.find_nodes(
        op="call_function", target=torch.ops.aten.relu.default
    ):
        node.target, node.args = torch.ops.aten.clamp_min.default, (*node.args, 0)
    graph_module.recompile()
    return make_boxed_func(graph_module.forward)


register_backend(aot_autograd(fw_compiler=compile_graph), name="my_backend")
