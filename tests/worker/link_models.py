"""Faults in Inductor that are smaller than 16-bit rounding, and sound models that look like one."""

import os
import runpy
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy
import torch
from torch import nn
from torch._inductor import lowering
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

faults = SimpleNamespace(**runpy.run_path(f"{Path(__file__).parents[2]}/benchmarks/faults.py"))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(32, 128), nn.Linear(128, 32)

    def forward(self, x):
        return self.down(functional.gelu(self.up(x)))  # the activation


def block():
    return nn.Sequential(Block()), (torch.randn(64, 32),)


def wrong_gradient():
    faults.in_decomposition("gelu_backward", 1e-3)
    return block()


def wrong_pass():
    faults.in_pass("addmm", "times", 1e-3)
    return block()


def wrong_early_pass():
    def approximate(x):
        return x * (1 + torch.erf(x * 0.71)) / 2

    def swap(graph):
        for node in graph.find_nodes(op="call_function", target=functional.gelu):
            node.target = approximate

    torch._inductor.config.pre_grad_custom_pass = swap
    return block()


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.function = nn.Linear(64, 64), function

    def forward(self, x):
        return self.function(self.first(x))


def few_means():
    return Applied(lambda y: y.mean(0)), (torch.randn(32, 64),)


def wrong_in_few_means():
    faults.in_lowering("mean", 0.015)
    return few_means()


def scaled_branch():
    return Applied(lambda y: 0.1 * y.sin()), (torch.randn(30, 64),)


def wrong_behind_the_mean_loss():
    faults.in_lowering("cos", 0.02)
    return scaled_branch()


def rescaled():
    # In bfloat16, 1/0.9 is 0.16% off.
    return Applied(lambda y: functional.dropout(y, 0.1).float()), (torch.randn(64, 64),)


def wrongly_rescaled():
    mul = lowering.lowerings[torch.ops.aten.mul.Tensor]
    lowering.lowerings[torch.ops.aten.mul.Tensor] = lambda x, by: mul(
        x, 1.01 * by if isinstance(by, float) else by
    )
    return rescaled()


def wrong_kernel():
    faults.in_lowering("erf", 3e-3)
    return block()


class Repeated(nn.Module):
    """Runs each line twice, norms what a layer gives, and reads only the first token."""

    def __init__(self):
        super().__init__()
        self.before, self.block, self.after = nn.LayerNorm(32), Block(), nn.BatchNorm1d(8)

    def forward(self, x):
        for _ in range(2):
            x = x + self.block(self.before(x))
        return self.after(x)[:, 0]


def repeated():
    return Repeated(), (torch.randn(4, 8, 32),)


def wrong_in_each_repeat():
    faults.in_decomposition("gelu", 1e-3)
    return repeated()


def wrong_behind_a_selection():
    faults.in_decomposition("gelu_backward", 1e-3)
    return repeated()


def wrongly_zero():
    faults.in_pass("mm", "scale", -1.0, backward=True)
    layers = nn.Linear(32, 32), nn.Linear(32, 32)
    return _FirstToken(*layers), (torch.randn(4, 8, 32),)


class _FirstToken(nn.Sequential):
    def forward(self, x):
        return super().forward(x)[:, 0]


def wrong_behind_a_softmax():
    """The mean of a softmax has no gradient."""
    model, inputs = wrong_gradient()
    return model.append(nn.Softmax(-1)), inputs


def wrong_before_a_norm():
    faults.in_pass("convolution", "times", 1e-3)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, 1e-9)), (torch.randn(4, 3, 8, 8),)


def wrong_in_a_small_buffer():
    faults.in_lowering("sigmoid", 2e-3)
    return torch.sigmoid, (torch.randn(1536),)


def _sum_in_two_ways(x):
    return x.sum(-1) * (1.5 if torch.compiler.is_compiling() else 1)


def wrong_capture():
    return _sum_in_two_ways, (torch.randn(64, 32),)


_LIBRARY = torch.library.Library("link_models", "FRAGMENT")
_LIBRARY.define("doubles_its_input(Tensor x) -> Tensor")
_LIBRARY.impl("doubles_its_input", lambda x: x.mul_(2) + 1, "CompositeExplicitAutograd")
_LIBRARY.impl("doubles_its_input", torch.empty_like, "Meta")


def undeclared_mutation():
    def function(x):
        shared = x.mT @ x
        return shared.cos() + torch.ops.link_models.doubles_its_input(shared)

    return function, (torch.randn(64, 32),)


class Awkward(nn.Module):
    """Dropout, a default that depends on the dtype, a constant to fold, a buffer and a break."""

    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.Linear(32, 32), nn.RMSNorm(32)
        self.register_buffer("seen", torch.zeros(32))

    def forward(self, x):
        x = functional.dropout(self.norm(self.layer(x) * 1e-3), 0.25)
        self.seen.add_(x.detach().mean(0))
        torch._dynamo.graph_break()
        return (x * (torch.full_like(x, 0.1) * 3)).relu()


def awkward():
    return Awkward(), (torch.randn(64, 32),)


def view_of_a_weight():
    class Viewing(Block):
        def forward(self, x):
            return super().forward(x), self.up.weight[1:]

    return Viewing(), (torch.randn(64, 32),)


def near_ties():
    return lambda x, y: (x * 1.3 + y + 30).argmax(-1), (torch.randn(64, 99), torch.randn(64, 99))


class _Sampling(nn.Linear):
    def forward(self, x):
        odds = (super().forward(x) / 0.7).sigmoid()
        return odds, torch.rand_like(odds) < odds


def sampled():
    return _Sampling(64, 64), (torch.randn(1024, 64),)


def picked():
    """A float that goes with each pick, as a token's probability does."""

    def pick(x, y):
        best = (x * 1.3 + y + 30).argmax(-1, keepdim=True)
        return best, x.gather(1, best)

    return pick, (torch.randn(64, 99), torch.randn(64, 99))


class _Hooked(Block):
    def forward(self, x):
        x = self.up(x)
        x.register_hook(lambda gradient: gradient / 2)
        return self.down(functional.gelu(x))


def hooked():
    return _Hooked(), (torch.randn(64, 32),)


def wrong_beside_a_hook():
    faults.in_decomposition("gelu_backward", 1e-3)
    return hooked()


def broken_hook():
    from accuracy_bot.worker.hooks import inductor_hooks

    inductor_hooks._node_in = lambda buffer, lowering: buffer.renamed_in_this_torch
    return block()


def joined():
    def convolve(x, y, weight):
        return functional.conv2d(torch.cat([x.flip(1).mT, y], 2), weight)

    return convolve, tuple(torch.randn(16, 16, size, size) for size in (8, 8, 3))


def normed():
    def norm(x):
        return functional.layer_norm(x, (64,)) * (x.mean(0, True) * 2).mean(0, True)

    return norm, (torch.randn(32, 64),)


def wrong_in_a_sum():
    square = lowering.square
    lowering.square = lambda x: lowering.mul(square(x), 1 + 1e-4)
    return normed()


def divided_first():
    def mean(x, axis, keepdim=False):
        share = lowering.mul(lowering.to_dtype(x, torch.float32), 1 / int(x.get_size()[axis[0]]))
        return lowering.to_dtype(lowering.sum_(share, axis, keepdim), x.get_dtype())

    lowering.lowerings[torch.ops.aten.mean.dim] = mean
    return normed()


def large_sums():
    return lambda x: (x.mean(), x.var(), x.square().mean(-1)), (torch.randn(8, 4096) * 5 + 3,)


def far_from_zero():
    return lambda x: x.var(0), (torch.randn(16, 512) + 1e5,)


def tossed():
    return lambda x: torch.bernoulli(x.sigmoid()), (torch.randn(64, 100),)


def wrongly_tossed():
    faults.in_decomposition("gelu", 1e-2)
    return lambda x: torch.bernoulli(x.sigmoid()) * functional.gelu(x), (torch.randn(64, 100),)


def dropped_path():
    def residual(x):
        first, second = (x.new_empty(64, 1).bernoulli_(0.7) for _ in range(2))
        return x * first + x.erf() * second

    return residual, (torch.randn(64, 1024),)


def wrong_behind_a_dropped_path():
    faults.in_lowering("erf", 3e-3)
    return dropped_path()


def dropped_and_unused():
    def drop(x):
        first = functional.dropout(x.sin())
        functional.dropout(x.erf())
        x.new_empty(64, 1).bernoulli_(0.8)
        return functional.dropout(functional.dropout(first @ x.T) @ x)

    return drop, (torch.randn(64, 32, requires_grad=True),)


def scaled_by_a_folded_constant():
    def scale(x):
        root = torch.sqrt(torch.tensor(x.shape[-1], dtype=torch.float) * 3)
        return x @ (x.T / root.to(x.dtype))

    return scale, (torch.randn(64, 16),)


def wrong_beside_a_folded_constant():
    faults.in_pass("mm", "times", 1e-3)
    return scaled_by_a_folded_constant()


def masked_by_numpy():
    def mask(x):
        kept = torch.from_numpy(numpy.random.rand(64, 1) > 0.5).to(x.device)
        return functional.gelu(x) * kept

    return mask, (torch.randn(64, 32),)


def wrong_behind_numpys_mask():
    faults.in_decomposition("gelu", 1e-3)
    return masked_by_numpy()


def weight_normed():
    """Inductor lays the weights out channels last, which the norm's backward kernel refuses."""
    normed = nn.utils.parametrizations.weight_norm(nn.Conv2d(8, 8, 3))
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), normed), (torch.randn(2, 3, 16, 16),)


class LazyRegistry(dict):
    def _load(self):
        raise ImportError("an optional package is missing")

    items = keys = __iter__ = _load


REGISTRY = LazyRegistry(scale=2)


def with_a_lazy_registry():
    return lambda x: x.sin() if x.dim() else REGISTRY, (torch.randn(64, 32),)


def wrong_after_a_buffer_that_cannot_be_compared():
    from accuracy_bot.worker.inside import arithmetic

    def exactly(node, *arguments, original=arithmetic.exactly):
        if node.target is torch.ops.aten.sin.default:
            raise MemoryError("too large")
        return original(node, *arguments)

    arithmetic.exactly = exactly
    faults.in_lowering("erf", 3e-3)
    return lambda x: (x.sin() @ x.T / 32).erf(), (torch.randn(128, 32),)


def masked_sideways():
    def mask(x):
        x = x.mT.erf()
        return x * torch.empty_like(x).bernoulli_(0.8) + torch.empty_like(x).normal_()

    return mask, (torch.randn(64, 32),)


def draws_in_eager():
    def mask(x):
        return torch._dynamo.disable(lambda: x.mT.clone().bernoulli_(0.8), recursive=False)()

    return lambda x: mask(x).erf(), (torch.randn(64, 32),)


class _Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


def checkpointed():
    return _Checkpointed(nn.Linear(32, 32), nn.Dropout(0.2), Block()), (torch.randn(64, 32),)


def wrong_in_a_checkpoint():
    faults.in_decomposition("gelu_backward", 2e-3)
    return checkpointed()


def wrong_kernel_in_a_checkpoint():
    faults.in_lowering("erf", 5e-3)
    return checkpointed()


class _Reentrant(nn.Sequential):
    def forward(self, x):
        return checkpoint(self[1], self[0](x), use_reentrant=True)


def normed_in_a_checkpoint():
    return _Checkpointed(nn.Linear(32, 32), nn.BatchNorm1d(32), Block()), (torch.randn(64, 32),)


def normed_in_a_reentrant_checkpoint():
    return _Reentrant(nn.Linear(32, 32), nn.BatchNorm1d(32)), (torch.randn(64, 32),)


def compiled_inside_a_checkpoint():
    """Here the compiled model recomputes in Python too."""
    model, inputs = normed_in_a_reentrant_checkpoint()
    model[1] = nn.Sequential(model[1], Block())
    model[1][1].compile()
    return _Checkpointed(model), inputs


def normed_in_nested_checkpoints():
    inner, inputs = normed_in_a_checkpoint()
    return _Checkpointed(nn.Linear(32, 32), inner, nn.Tanh()), inputs


class _Averaging(nn.Linear):
    def __init__(self):
        super().__init__(32, 32)
        self.register_buffer("scale", torch.ones(32))

    def forward(self, x):
        y = super().forward(x)
        with torch.no_grad():
            self.scale.lerp_(y.square().mean(0), 0.1)
        return functional.gelu(y * self.scale.clone().rsqrt())


def recomputed_from_a_changed_buffer():
    """Its gradients are not those of its forward pass, in eager too."""
    return _Checkpointed(_Averaging()), (torch.randn(64, 32),)


def wrong_beside_a_norm_in_a_checkpoint():
    faults.in_decomposition("gelu_backward", 2e-3)
    return normed_in_a_checkpoint()


def statistics_lost_in_a_checkpoint():
    def without_updates(graph, examples):
        compiled = torch._dynamo.lookup_backend("aot_eager")(graph, examples)
        return lambda *given: compiled(*(x if x.dim() else x.clone() for x in given))

    model, inputs = normed_in_a_checkpoint()
    compile_it = partial(torch.compile, backend=without_updates)
    return {"model": model, "inputs": inputs, "compile": compile_it}


def python_floats():
    """In bfloat16 the compiler drops a rounding, which moves these by more than the tolerance."""

    def peaks(x, y):
        return (x * 1.3 + y.erf()).float().amax(-1).tolist()

    return peaks, (torch.randn(16, 99), torch.randn(16, 99))


def numpy_floats():
    return lambda x: (x * 1.3 + x.erf()).float().numpy(), (torch.randn(64, 99),)


def wrong_python_floats():
    faults.in_lowering("erf", 5e-2)
    return python_floats()


def floats_changed_outside_the_graph():
    def peaks(x):
        return (x * (1.2 if torch.compiler.is_compiling() else 1.0)).amax(-1).tolist()

    return peaks, (torch.randn(16, 99),)


def changes_a_weight():
    def grow(graph):
        weight = max(graph.find_nodes(op="placeholder"), key=lambda n: n.meta["val"].numel())
        with graph.inserting_before(graph.output_node()):
            grown = graph.call_function(torch.ops.aten.mul.Tensor, (weight, 1.0001))
            written = graph.call_function(torch.ops.aten.copy_.default, (weight, grown))
        grown.meta["val"] = written.meta["val"] = weight.meta["val"]

    torch._inductor.config.post_grad_custom_post_pass = grow
    return block()


_LIBRARY.define("noisy(Tensor x) -> Tensor")
_LIBRARY.impl(
    "noisy",
    lambda x: x + torch.tensor(list(os.urandom(x.numel()))).to(x).view_as(x) / 256,
    "CompositeExplicitAutograd",
)
_LIBRARY.impl("noisy", torch.empty_like, "Meta")


def unrepeatable():
    return lambda x: torch.ops.link_models.noisy(x.sin()).erf(), (torch.randn(64, 32),)


def wrong_and_unrepeatable():
    faults.in_lowering("erf", 3e-3)
    return unrepeatable()


def raced():
    def write(x, rows):
        table = x.new_zeros(16, 32)
        return table.scatter(0, rows[:, None].expand(-1, 32), x), table.index_copy(0, rows, x.erf())

    return write, (torch.randn(64, 32), torch.arange(64).clamp(max=7))


def first_write_wins():
    """Its rows are written from the last to the first, as racing threads may."""
    faults.in_code(
        r"(for\(int64_t x0=)static_cast<int64_t>\(0L\); x0<\S+\(64L\); x0\+=",
        r"\g<1>63; x0>=0; x0-=",
    )
    torch.set_num_threads(1)
    return raced()


def wrong_beside_a_race():
    faults.in_lowering("erf", 1e-2)
    return raced()


def spread():
    return lambda x: x.var(-1, correction=0) / 1000, (torch.randn(32, 256) + 25,)


def spread_that_cancels():
    from torch._inductor import decomposition

    def from_moments(x, dim, **_):
        return x.square().mean(dim) - x.mean(dim).square()

    decomposition.decompositions[torch.ops.aten.var.correction] = from_moments
    decomposition.fast_random_decomps.cache_clear()
    return spread()


class _WithNoBestYet(nn.Linear):
    def __init__(self, is_lost):
        super().__init__(8, 8)
        self.is_lost = is_lost
        self.register_buffer("best", torch.tensor(torch.nan))

    def forward(self, x):
        if self.is_lost and torch.compiler.is_compiling():
            self.best.zero_()
        return super().forward(x)


def nan_by_design():
    return _WithNoBestYet(False), (torch.randn(4, 8),)


def nan_that_is_lost():
    return _WithNoBestYet(True), (torch.randn(4, 8),)
