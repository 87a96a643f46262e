"""Models for several ranks: sound ones, wrong plans, and a compiler that is wrong on one rank."""

import os
import runpy
import signal
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed import fsdp
from torch.distributed.tensor import Replicate, parallel
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

FAULTS = f"{Path(__file__).parents[2]}/benchmarks/faults.py"


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(32)
        self.query, self.key, self.value, self.out = (nn.Linear(32, 32) for _ in range(4))
        self.up, self.down = nn.Linear(32, 64), nn.Linear(64, 32)

    def forward(self, x):
        h = self.norm(x)
        heads = (
            f(h).unflatten(-1, (-1, 8)).transpose(1, 2) for f in (self.query, self.key, self.value)
        )
        x = x + self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(x)))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 32), nn.Linear(32, 50)
        self.blocks = nn.ModuleList([Block()])

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def _is_rank(rank):
    return distributed.is_initialized() and distributed.get_rank() == rank


def transformer():
    return {"model": Transformer(), "inputs": (torch.randint(50, (8, 6)),)}


def _by_tensor(model, mesh, **changed):
    plan = {name: parallel.ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: parallel.RowwiseParallel() for name in ("out", "down")}
    parallel.parallelize_module(model.blocks[0], mesh, plan | changed)
    return model


def tensor_parallel():
    return transformer() | {"parallelize": _by_tensor}


def own_sharding():
    def shard(model, mesh):
        fsdp.fully_shard(model.blocks[0], mesh=mesh)
        return fsdp.fully_shard(model, mesh=mesh)

    return transformer() | {"parallelize": shard}


def with_own_compile():
    def compile_blocks(model):
        model.blocks[0].compile(backend="aot_eager")

    return tensor_parallel() | {"compile": compile_blocks}


def wrong_on_one_rank():
    if _is_rank(1):
        runpy.run_path(FAULTS)["in_decomposition"]("gelu", 0.01)
    return transformer()


def tensor_parallel_wrong_on_one_rank():
    return wrong_on_one_rank() | {"parallelize": _by_tensor}


def normalised():
    layers = nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Tanh(), nn.Linear(16, 4)
    return nn.Sequential(*layers), (torch.randn(23, 8, requires_grad=True),)


def never_synchronised():
    return transformer() | {"parallelize": lambda model, mesh: model}


def wrong_plan():
    """Each rank takes its own columns for the whole of them."""

    def shard(model, mesh):
        down = model.blocks[0].down
        down.register_forward_pre_hook(lambda _, given: given[0].repeat(1, 1, mesh.size()))
        return _by_tensor(model, mesh, down=parallel.RowwiseParallel(input_layouts=Replicate()))

    return transformer() | {"parallelize": shard}


def damaged_weight():
    def shard(model, mesh):
        model.head.weight.data[0] = 0
        return _by_tensor(model, mesh)

    return transformer() | {"parallelize": shard}


def _misbehaving(action):
    def backend(graph, _):
        return lambda *inputs: action() if _is_rank(1) else graph(*inputs)

    return transformer() | {"compile": lambda model: torch.compile(model, backend=backend)}


def killed():
    return _misbehaving(lambda: os.kill(os.getpid(), signal.SIGKILL))


def stalled():
    return _misbehaving(lambda: time.sleep(3600))


def out_of_memory():
    return _misbehaving(lambda: torch.empty(2**60, dtype=torch.uint8))


class _Reentrant(nn.Sequential):
    def forward(self, x):
        return checkpoint(self[1], self[0](x), use_reentrant=True)


def reentrant():
    return _Reentrant(nn.Linear(32, 32), Block()), (torch.randn(4, 8, 32),)
