"""Models with kernels of their own, which lack float64 or leave memory unwritten."""

import runpy
from pathlib import Path

import torch
from torch import nn
from torch._inductor import ir, lowering

FAULTS = runpy.run_path(f"{Path(__file__).parents[2]}/benchmarks/faults.py")
plant = FAULTS["in_lowering"]
ROWS = 256


@torch.library.custom_op("kernel_models::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    assert x.dtype == torch.bfloat16
    return x / 2


@torch.library.custom_op("kernel_models::scale", mutates_args=())
def scale(x: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    assert (x.dtype, factors.dtype) == (torch.bfloat16, torch.float32)
    return (x * factors).to(x)


@torch.library.custom_op("kernel_models::halve_in_place", mutates_args=("x",))
def halve_in_place(x: torch.Tensor) -> None:
    assert x.dtype != torch.float64
    x.div_(2)


@torch.library.custom_op("kernel_models::padded", mutates_args=())
def padded(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rows, order = padded_shapes(x)
    if not torch.are_deterministic_algorithms_enabled():
        # Stands for what the allocator leaves, which is often zeros in a short test.
        rows.fill_(next(LEFTOVERS))
        order.fill_(next(LEFTOVERS))
    rows[:ROWS], order[:ROWS] = x, torch.arange(ROWS).flip(0)
    return rows, order


@padded.register_fake
def padded_shapes(x):
    return x.new_empty(2 * ROWS, x.shape[1]), x.new_empty(2 * ROWS, dtype=torch.int32)


@torch.library.custom_op("kernel_models::raw_copy", mutates_args=())
def raw_copy(x: torch.Tensor) -> torch.Tensor:
    """Reads memory as if it were contiguous, as a kernel that is given a pointer does."""
    return x.as_strided((x.numel(),), (1,)).clone().view(x.shape)


raw_copy.register_fake(lambda x: x.new_empty(x.shape))
LEFTOVERS = iter(range(1, 10**6))
scale.register_fake(lambda x, _: torch.empty_like(x))
halve.register_fake(torch.empty_like)
halve.register_autograd(lambda _, gradient: halve(gradient))


class After(nn.Linear):
    def __init__(self, function):
        super().__init__(64, 64)
        self.function = function

    def forward(self, x):
        return self.function(super().forward(x))


def after(function):
    return After(function), (torch.randn(ROWS, 64),)


def _coarse_in_eager(y):
    """Eager rounds the sum to whole numbers, and Inductor does not."""
    return (halve(y) + 200 - 200).square()


def unlike_eager():
    model, inputs = after(_coarse_in_eager)
    return {"model": model, "inputs": inputs, "loss": torch.sum}


def wrong_and_unlike_eager():
    return after(lambda y: _coarse_in_eager(y) + torch.compiler.is_compiling() * 3)


def changed_in_place():
    def change(y):
        early, z = y.erf(), y.cos()
        halve_in_place(z)
        middle = z.sin()
        halve_in_place(z[:, :8])
        halve_in_place(y.t())
        return early, middle, z.tanh(), y + 1, z

    return after(change)


def wrong_before_a_change():
    plant("cos", 5e-3)
    return changed_in_place()


def wrong_between_changes():
    plant("sin", 5e-3)
    return changed_in_place()


def wrong_after_changes():
    plant("tanh", 5e-3)
    return changed_in_place()


def changed_in_part():
    """Inductor gives the operator copies of the halves, so no buffer holds the whole."""

    def change(y):
        z = y.sin()
        halve_in_place(z[:, :32])
        return z + 0.1

    return after(change)


def wrong_before_a_change_of_a_part():
    plant("sin", 2e-2)
    return changed_in_part()


def changed_in_a_row():
    def change(y):
        halve_in_place(y[:1])
        return y + 1

    return after(change)


def changed_in_the_wrong_row():
    def call_on_the_next_row(operator, *args, original=ir.FallbackKernel.create, **kwargs):
        if operator is torch.ops.kernel_models.halve_in_place.default:
            whole = args[0].data.data
            args = (lowering.slice_(ir.TensorBox(whole), 0, 1, 2),)
        return original(operator, *args, **kwargs)

    ir.FallbackKernel.create = call_on_the_next_row
    return changed_in_a_row()


def scaled_in_mixed_dtypes():
    return after(lambda y: (scale(y, y.new_ones(64).float() / 2) + 200 - 200).square())


def _interleave(y):
    out = torch.empty_like(y)
    out[:, ::2], out[:, 1::2] = y[:, ::2].sin(), y[:, 1::2].tanh()
    return out


def interleaved():
    return after(_interleave)


def wrongly_interleaved():
    plant("tanh", 5e-3)
    return interleaved()


def partly_written():
    def use_a_part(y):
        cache = y.new_empty(ROWS, 128)
        cache[:, :64] = y.sin()
        positive, (rows, order) = cache.where(cache > 0, 0), padded(y)
        steps = (rows * 1e9).to(torch.int8), cache.to(torch.int8)
        torch._dynamo.graph_break()
        return (positive + cache)[:, :64] + rows[order[:ROWS]].tanh() + len(steps)

    return after(use_a_part)


def wrong_and_partly_written():
    plant("sin", 5e-3)
    return partly_written()


class Caching(nn.Linear):
    def __init__(self):
        super().__init__(64, 64)
        self.register_buffer("keys", torch.randn(2, 2 * ROWS, 64))
        self.register_buffer("values", torch.randn(2, 2 * ROWS, 64))

    def forward(self, x):
        y = super().forward(x)
        self.keys[0, 8 : 8 + ROWS] = y.sin()
        self.values[1, :ROWS] = y.erf()
        return self.keys[0].tanh() @ y.t()


def cached():
    return Caching(), (torch.randn(ROWS, 64),)


def wrong_from_a_cache():
    plant("tanh", 5e-3)
    return cached()


def wrong_into_a_cache():
    plant("erf", 1e-2)
    return cached()


class CachingByIndex(Caching):
    """As a static cache does. Only a later call would read the rows that this one writes."""

    def forward(self, x):
        y = nn.Linear.forward(self, x)
        rows = torch.arange(ROWS) + ROWS
        keys = self.keys.index_copy_(1, rows, y.erf().expand(2, -1, -1))
        return keys[0, :ROWS].tanh() @ self.weight


def cached_by_index():
    return CachingByIndex(), (torch.randn(ROWS, 64),)


def wrongly_cached_by_index():
    plant("erf", 3e-3)
    return cached_by_index()


class Remembering(nn.Linear):
    def __init__(self, function, memory):
        super().__init__(64, 64)
        self.function = function
        self.register_buffer("memory", memory)

    def forward(self, x):
        return self.function(super().forward(x), self.memory)


def few_rows_of_many():
    def write(y, memory):
        return y @ memory.index_copy_(0, torch.arange(8) + 100, y[:8].sin()).t()

    return Remembering(write, torch.randn(4096, 64)), (torch.randn(ROWS, 64),)


def wrong_in_few_rows_of_many():
    plant("sin", 8e-3)
    return few_rows_of_many()


def wrong_on_the_way_to_a_product():
    def write(y, memory):
        memory[4 : 4 + ROWS] = y.erf()
        return y @ memory.t()

    plant("erf", 1e-2)
    return Remembering(write, torch.zeros(2 * ROWS, 64)), (torch.randn(ROWS, 64),)


def viewed_across_a_break():
    def write(y, memory):
        rows = memory[1, 4 : 4 + ROWS]
        torch._dynamo.graph_break()
        rows[:, :32] += y[:, 32:].erf()
        return memory.sum(0)

    return Remembering(write, torch.randn(2, 2 * ROWS, 64)), (torch.randn(ROWS, 64),)


def stored_as_bits():
    def write(y, memory):
        memory.view(y.dtype)[4 : 4 + ROWS] = y
        return y @ memory.view(y.dtype).t()

    return Remembering(write, torch.zeros(2 * ROWS, 64).short()), (torch.randn(ROWS, 64),)


def small_erf():
    return after(lambda y: (y * 0.1).erf())


class Frozen(nn.Module):
    """Freezing packs these weights for oneDNN, and fuses the convolution with its ReLU."""

    def __init__(self):
        super().__init__()
        self.stem, self.up, self.down = nn.Conv2d(3, 32, 3), nn.Linear(32, 64), nn.Linear(64, 64)

    def forward(self, x):
        tokens = self.stem(x).relu().flatten(2).mT
        return self.down(self.up(tokens).cos()).sin()


def frozen():
    return Frozen(), (torch.randn(2, 3, 18, 18),)


class Residual(nn.Module):
    """The second convolution is fused with the sum, and adds into the other term's buffer."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.skip = (nn.Conv2d(16, 16, 3, padding=1) for _ in range(3))

    def forward(self, x):
        return (self.second(self.first(x)) + self.skip(x)).cos()


def wrongly_frozen_after_a_sum():
    plant("cos", 5e-3)
    return Residual(), (torch.randn(2, 16, 16, 16),)


def wrongly_frozen():
    plant("cos", 5e-3)
    return frozen()


class Attending(nn.Module):
    """Its convolutions make Inductor lay every tensor of four dimensions out channels last."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 128, 3), nn.Conv2d(128, 128, 3)
        self.query, self.last = nn.Linear(128, 32), nn.Conv2d(8, 128, 1)

    def __getattr__(self, name):
        """As in diffusers, which changes how Dynamo names a submodule."""
        modules = self.__dict__["_modules"]
        return modules[name] if name in modules else super().__getattr__(name)

    def forward(self, x):
        image = self.second(self.first(x))
        heads = self.query(image.flatten(2).mT).view(2, -1, 8, 4).transpose(1, 2)
        attended = nn.functional.scaled_dot_product_attention(heads, heads * 2, heads)
        return self.last(attended), raw_copy(image.detach())


def attending():
    return Attending(), (torch.randn(2, 3, 12, 12),)


def wrongly_attending():
    FAULTS["in_pass"]("convolution", "times", 1e-2)
    return attending()
