"""Small models that are numerically awkward and correct: a sound compiler gets no finding.

Each factory returns `(module, inputs)`, and draws from torch's global generator, so that the seed
changes both. `CASES` names what to run.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[Any, ...]]
WIDTH = 16


class Projected(nn.Module):
    """A function of a linear layer's output, so that training has gradients to compare."""

    def __init__(self, function: Callable[..., Any], outputs: int = WIDTH) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, outputs)
        self.function = function

    def forward(self, x: Tensor, *rest: Any) -> Any:
        return self.function(self.linear(x), *rest)


def _rows(*shape: int) -> Tensor:
    return torch.randn(*shape, WIDTH)


# Reductions, whose order is the compiler's to choose.


def long_sum() -> Example:
    return Projected(lambda y: y.sum(0), 4), (_rows(65_536),)


def long_positive_mean() -> Example:
    return Projected(lambda y: (y.square() + 1).mean(), 4), (_rows(65_536),)


def cancelling_sum() -> Example:
    """Zero in theory, so the result is nothing but rounding error."""
    return Projected(lambda y: (y - y.mean(0)).sum(0)), (_rows(4096),)


def long_cumsum() -> Example:
    return Projected(lambda y: y.abs().cumsum(0), 2), (_rows(16_384),)


def decay_products() -> Example:
    def scan(y: Tensor) -> tuple[Tensor, Tensor]:
        return (y + 4).sigmoid().cumprod(0), y.logcumsumexp(0)

    return Projected(scan, 4), (_rows(256),)


def offset_layer_norm() -> Example:
    return nn.LayerNorm(256), (torch.randn(8, 256) + 1000,)


def offset_group_norm() -> Example:
    return nn.GroupNorm(2, 8), (torch.randn(2, 8, 16, 16) + 300,)


def nearly_constant_variance() -> Example:
    return Projected(lambda y: (y * 1e-3 + 50).var(0)), (_rows(512),)


def huge_logits() -> Example:
    return Projected(lambda y: (y * 200).log_softmax(-1)), (_rows(32),)


# Masks.


class Attention(nn.Module):
    """The key's bias shifts every score of a row alike, so its gradient is zero in theory."""

    def __init__(self, hide: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.hide = hide

    def forward(self, x: Tensor, hidden: Tensor) -> Tensor:
        scores = self.query(x) @ self.key(x).mT / math.sqrt(WIDTH)
        return self.hide(scores, hidden).softmax(-1) @ self.value(x)


def _causal(*, blind_row: bool = False) -> tuple[Tensor, Tensor]:
    hidden = torch.ones(12, 12, dtype=torch.bool).triu(1)
    hidden[3] |= blind_row
    return _rows(2, 12), hidden


def mask_with_inf() -> Example:
    return Attention(lambda scores, hidden: scores.masked_fill(hidden, -math.inf)), _causal()


def mask_with_finfo_min() -> Example:
    def hide(scores: Tensor, hidden: Tensor) -> Tensor:
        return scores.masked_fill(hidden, torch.finfo(scores.dtype).min)

    return Attention(hide), _causal(blind_row=True)


def mask_by_adding_1e4() -> Example:
    """In the row that is wholly masked, the offset takes most of the scores' bits."""
    model = Attention(lambda scores, hidden: scores - 1e4 * hidden.to(scores.dtype))
    return model, _causal(blind_row=True)


def fully_masked_row_is_nan() -> Example:
    model = Attention(lambda scores, hidden: scores.masked_fill(hidden, -math.inf))
    return model, _causal(blind_row=True)


def fully_masked_row_in_sdpa() -> Example:
    def attend(y: Tensor, hidden: Tensor) -> Tensor:
        query, key, value = y[:, None].chunk(3, -1)
        return functional.scaled_dot_product_attention(query, key, value, ~hidden)

    return Projected(attend, 3 * WIDTH), _causal(blind_row=True)


def logits_that_hold_inf() -> Example:
    model = Projected(lambda y, banned: y.masked_fill(banned, -math.inf).log_softmax(-1))
    return model, (_rows(8), torch.arange(WIDTH) % 5 == 0)


def logits_that_hold_finfo_min() -> Example:
    model = Projected(lambda y, banned: y.masked_fill(banned, torch.finfo(y.dtype).min))
    return model, (_rows(8), torch.arange(WIDTH) % 5 == 0)


# Sampling.


def multinomial_tokens() -> Example:
    return Projected(lambda y: (y, torch.multinomial(y.softmax(-1), 2))), (_rows(64),)


def gumbel_softmax() -> Example:
    return Projected(lambda y: functional.gumbel_softmax(y, tau=0.5, hard=True) * y), (_rows(32),)


def bernoulli_gate() -> Example:
    return Projected(lambda y: y * torch.bernoulli(y.detach().sigmoid())), (_rows(32),)


def reparameterised_noise() -> Example:
    def sample(y: Tensor) -> Tensor:
        mean, log_variance = y.chunk(2, -1)
        return mean + torch.randn_like(mean) * (log_variance / 2).exp()

    return Projected(sample), (_rows(32),)


def functional_dropout() -> Example:
    return Projected(lambda y: functional.dropout(y, 0.3, training=True).tanh()), (_rows(32),)


# Choices that rounding or a tie can move.


def topk_with_ties() -> Example:
    """Most values are exactly 0, and torch does not say which of equal values comes first."""
    return Projected(lambda y: tuple((y - 0.5).relu().topk(8))), (_rows(32),)


def sort_with_ties() -> Example:
    def order(y: Tensor) -> tuple[Tensor, ...]:
        clipped = y.clamp(-0.2, 0.2)
        return *clipped.sort(-1), clipped.argsort(dim=-1, stable=True)

    return Projected(order), (_rows(32),)


def argmax_near_ties() -> Example:
    """Every candidate is the same number in theory, reached by different roundings."""

    def choose(y: Tensor) -> tuple[Tensor, Tensor]:
        candidates = torch.stack([y.sum(-1), y.flip(-1).sum(-1), (y / 3).sum(-1) * 3], -1)
        return candidates, candidates.argmax(-1)

    return Projected(choose), (_rows(128),)


def threshold_at_the_mean() -> Example:
    return Projected(lambda y: (y, y > y.mean(0), (y > 0).sum(0))), (_rows(2048),)


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, 4)
        self.experts = nn.Parameter(torch.randn(4, WIDTH, WIDTH) / 4)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        shares, chosen = self.router(x).softmax(-1).topk(2)
        outputs = torch.einsum("ti,tkio->tko", x, self.experts[chosen])
        return (outputs * (shares / shares.sum(-1, keepdim=True))[..., None]).sum(1), chosen


def expert_routing() -> Example:
    return Experts(), (_rows(64),)


def straight_through_rounding() -> Example:
    return Projected(lambda y: y + ((y * 127).round() / 127 - y).detach()), (_rows(512),)


def floor_and_bucketize() -> Example:
    def bins(y: Tensor, edges: Tensor) -> tuple[Tensor, ...]:
        return (y / 0.1).floor(), (y * 10).long(), torch.bucketize(y.tanh(), edges)

    return Projected(bins), (_rows(512), torch.linspace(-1, 1, 33))


# Casts.


def dropped_float16_cast() -> Example:
    """Inductor removes a cast down and up again, as PyTorch intends."""
    return Projected(lambda y: y.half().to(y.dtype) * 3), (_rows(32),)


def dropped_bfloat16_residual() -> Example:
    """What a cast loses is exactly zero once the cast is removed."""
    return Projected(lambda y: y + 8 * (y - y.bfloat16().to(y.dtype))), (_rows(32),)


def rms_norm_in_float32() -> Example:
    def normalise(y: Tensor) -> Tensor:
        wide = y.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(y.dtype)

    return Projected(normalise), (_rows(32),)


def rotary_in_float32() -> Example:
    """At late positions, one unit in the last place of a frequency is a visible angle."""

    def rotate(y: Tensor, positions: Tensor) -> Tensor:
        steps = torch.arange(0, WIDTH, 2, device=y.device).float()
        angles = positions.float()[:, None] / 10_000 ** (steps / WIDTH)
        cos, sin = angles.cos().to(y.dtype), angles.sin().to(y.dtype)
        left, right = y.chunk(2, -1)
        return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)

    return Projected(rotate), (_rows(32), torch.arange(30_000, 30_032))


# Tensors and state that `Module.to` and `state_dict` do not reach.


class PlainAttributes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.mixing = torch.randn(WIDTH, WIDTH)
        self.tables = {"shifts": [torch.randn(WIDTH)]}

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) @ self.mixing.to(x) + self.tables["shifts"][0].to(x)


def plain_tensor_attributes() -> Example:
    return PlainAttributes(), (_rows(8),)


def tensor_in_a_closure() -> Example:
    mixing = torch.randn(WIDTH, WIDTH)
    return Projected(lambda y: (y @ mixing.to(y)).tanh()), (_rows(8),)


class Remembering(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.calls = 0
        self.previous: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        y = self.linear(x) / self.calls
        if self.previous is not None:
            y = y + self.previous
        self.previous = y.detach().mean(0)
        return y


def state_in_python_attributes() -> Example:
    return Remembering(), (_rows(8),)


class RingCache(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.register_buffer("keys", torch.zeros(8, WIDTH))
        self.register_buffer("length", torch.zeros(1, dtype=torch.long))

    def forward(self, x: Tensor) -> Tensor:
        key = self.linear(x)
        self.keys.index_copy_(0, self.length % 8, key.detach())
        self.length += 1
        unused = torch.arange(8, device=x.device) >= self.length
        return (key @ self.keys.T).masked_fill(unused, -math.inf).softmax(-1) @ self.keys


def kv_cache_in_buffers() -> Example:
    return RingCache(), (_rows(1),)


# Outputs that share memory, in eager too.


class Sharing(nn.Module):
    def __init__(self, views: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.views = views

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = self.linear(x).tanh()
        return y, *self.views(x, self.linear.weight, y)


def views_of_the_input() -> Example:
    return Sharing(lambda x, _weight, _y: (x, x[1:, ::2], x.T)), (_rows(8),)


def views_of_a_weight() -> Example:
    return Sharing(lambda _x, weight, _y: (weight.T, weight[0].expand(3, -1))), (_rows(8),)


def views_of_another_output() -> Example:
    return Sharing(lambda _x, _weight, y: (y, y.flatten(), *y.chunk(2, -1))), (_rows(8),)


# Less common operators and values.


def complex_spectrum() -> Example:
    def filtered(y: Tensor) -> tuple[Tensor, Tensor]:
        spectrum = torch.fft.rfft(y)
        return torch.fft.irfft(spectrum * spectrum.conj()), spectrum

    return Projected(filtered), (_rows(8),)


def ill_conditioned_cholesky() -> Example:
    def solve(y: Tensor) -> tuple[Tensor, Tensor]:
        # Twelve rows of eight columns: only the jitter keeps the matrix definite.
        factor = torch.linalg.cholesky(y @ y.T + 1e-2 * torch.eye(12).to(y))
        return torch.cholesky_solve(y, factor), factor.diagonal().log().sum()

    return Projected(solve, 8), (_rows(12),)


def embedding_bag_with_offsets() -> Example:
    """The repeated offset is an empty bag. Offsets are valid only while they are in order."""
    return nn.EmbeddingBag(50, WIDTH), (torch.randint(50, (24,)), torch.tensor([0, 5, 5, 17]))


def data_dependent_shape() -> Example:
    def select(y: Tensor) -> tuple[Tensor, Tensor]:
        kept = y[:, 0] > 0
        return y[kept].sin(), kept.nonzero()

    return Projected(select), (_rows(64),)


def python_scalars() -> Example:
    def scale(y: Tensor, temperature: float, power: int, negate: bool) -> tuple[Any, ...]:
        scaled = (y / temperature) ** power
        return -scaled if negate else scaled, y.shape[0], scaled.abs().mean().item(), None

    return Projected(scale), (_rows(8), 0.7, 3, True)


# Gradients that are zero in theory, so that eager's are nothing but rounding error.


def bias_before_batch_norm() -> Example:
    norm = nn.BatchNorm2d(8, track_running_stats=False)
    return nn.Sequential(nn.Conv2d(3, 8, 3), norm, nn.Tanh()), (torch.randn(4, 3, 10, 10),)


def mean_of_a_softmax() -> Example:
    """The default loss is a constant here."""
    return Projected(lambda y: y.softmax(-1)), (_rows(32),)


# As they are shipped: with dropout, padding and operators whose order varies.


def encoder_with_dropout_and_padding() -> Example:
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 32, batch_first=True)
    return layer, (_rows(3, 6), None, torch.arange(6) >= torch.tensor([[6], [4], [5]]))


def attention_by_hand_with_dropout() -> Example:
    def attend(y: Tensor) -> Tensor:
        heads = y.unflatten(-1, (2, -1)).transpose(1, 2)
        scores = torch.matmul(heads, heads.transpose(-2, -1)).div(math.sqrt(8)).softmax(-1)
        return functional.dropout(scores, 0.2).matmul(heads)

    return Projected(attend), (_rows(3, 6),)


def dropout_between_convolutions() -> Example:
    first, second = nn.Conv2d(16, 32, 3), nn.Conv2d(32, 16, 3)
    layers = first, nn.GELU(), nn.Dropout(0.2), second, nn.Dropout2d(0.2)
    return nn.Sequential(*layers), (torch.randn(2, 16, 9, 9),)


def dropout_of_a_transpose() -> Example:
    return Projected(lambda y: functional.dropout(y.transpose(0, 1).tanh(), 0.3)), (_rows(5, 7),)


def scatter_with_atomics() -> Example:
    def add(y: Tensor, index: Tensor) -> Tensor:
        return y.new_zeros(5, WIDTH).index_add(0, index, y)

    return Projected(add), (_rows(4096), torch.randint(5, (4096,)).sort().values)


def positions_into_a_cache() -> Example:
    def write(y: Tensor, positions: Tensor) -> Tensor:
        return y.new_zeros(8, WIDTH).index_copy(0, positions, y).cumsum(0)

    return Projected(write), (_rows(4), torch.arange(4))


FACTORIES: list[Callable[[], Example]] = [
    long_sum,
    long_positive_mean,
    cancelling_sum,
    long_cumsum,
    decay_products,
    offset_layer_norm,
    offset_group_norm,
    nearly_constant_variance,
    huge_logits,
    mask_with_inf,
    mask_with_finfo_min,
    mask_by_adding_1e4,
    fully_masked_row_is_nan,
    fully_masked_row_in_sdpa,
    logits_that_hold_inf,
    logits_that_hold_finfo_min,
    multinomial_tokens,
    gumbel_softmax,
    bernoulli_gate,
    reparameterised_noise,
    functional_dropout,
    topk_with_ties,
    sort_with_ties,
    argmax_near_ties,
    threshold_at_the_mean,
    expert_routing,
    straight_through_rounding,
    floor_and_bucketize,
    dropped_float16_cast,
    dropped_bfloat16_residual,
    rms_norm_in_float32,
    rotary_in_float32,
    plain_tensor_attributes,
    tensor_in_a_closure,
    state_in_python_attributes,
    kv_cache_in_buffers,
    views_of_the_input,
    views_of_a_weight,
    views_of_another_output,
    complex_spectrum,
    ill_conditioned_cholesky,
    embedding_bag_with_offsets,
    data_dependent_shape,
    python_scalars,
    bias_before_batch_norm,
    mean_of_a_softmax,
    encoder_with_dropout_and_padding,
    attention_by_hand_with_dropout,
    dropout_between_convolutions,
    dropout_of_a_transpose,
    scatter_with_atomics,
    positions_into_a_cache,
]

# Factory name, mode and dtype.
CASES: list[tuple[str, str, str]] = [
    *((factory.__name__, "inference", "float32") for factory in FACTORIES),
    ("long_sum", "training", "float32"),
    ("offset_layer_norm", "training", "float32"),
    ("mask_with_inf", "training", "float32"),
    ("functional_dropout", "training", "float32"),
    ("expert_routing", "training", "float32"),
    ("embedding_bag_with_offsets", "training", "float32"),
    ("bias_before_batch_norm", "training", "float32"),
    ("mean_of_a_softmax", "training", "float32"),
    ("encoder_with_dropout_and_padding", "training", "float32"),
    ("attention_by_hand_with_dropout", "training", "float32"),
    ("dropout_between_convolutions", "training", "float32"),
    ("dropout_of_a_transpose", "training", "float32"),
    ("scatter_with_atomics", "training", "float32"),
    ("rms_norm_in_float32", "training", "bfloat16"),
    ("expert_routing", "inference", "bfloat16"),
    ("rotary_in_float32", "inference", "bfloat16"),
    ("multinomial_tokens", "inference", "bfloat16"),
    ("mask_with_finfo_min", "inference", "float16"),
    ("mask_by_adding_1e4", "inference", "float16"),
]
