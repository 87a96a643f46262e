"""What a case is, how it is measured, and the limits that it is judged by."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from accuracy_bot.records.validation import Record
from accuracy_bot.wire.jobs import Parallel, Scheme
from accuracy_bot.wire.paths import DEFAULT_VIA, Via
from accuracy_bot.wire.sources import TORCHBENCH, source_of
from accuracy_bot.wire.statuses import Failure

Mode = Literal["inference", "training"]
Dtype = Literal["float32", "bfloat16", "float16", "amp_bf16", "amp_fp16"]
Weights = Literal["pretrained", "seeded"]
CompileMode = Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]

# Starts the name given to a model that an imported log does not name.
UNNAMED = "unnamed in "
DEFAULT_TOLERANCE: dict[Mode, float] = {"inference": 0.001, "training": 0.01}


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, found true or false.")
    return value


def _plain_json(options: dict[str, Any]) -> dict[str, Any]:
    json.dumps(options, allow_nan=False)
    return options


def _dynamic(value: object) -> object:
    if not isinstance(value, bool) and value != "batch":
        raise ValueError("use true, false or batch.")
    return value


_NUMBER = BeforeValidator(_not_boolean)
Name = Annotated[str, Field(min_length=1, max_length=500)]


class Case(Record):
    """One model under one profile on one target. An import may leave fields unknown."""

    model: Name
    profile: Name | None = None
    target: Name | None = None
    device: Name | None = None
    mode: Mode | None = None
    dtype: Dtype | None = None
    variant: Name | None = None
    """What else tells this case from another of one import, such as `gpu=a100`."""

    @property
    def way(self) -> str:
        """The profile, or for an import without one, what is known of it."""
        known = [self.profile] if self.profile else [self.mode, self.dtype]
        return " ".join(filter(None, [*known, self.variant]))

    @property
    def label(self) -> str:
        return f"{self.model} ({self.way})" if self.way else self.model


class Settings(Record):
    """How a case is measured."""

    mode: Mode = "inference"
    """Compare outputs, or the loss, gradients, parameters and buffers."""
    dtype: Dtype = "float32"
    """The precision that the model runs in. Unless it is stated, a factory keeps its own."""
    backend: Name = "inductor"
    """Any backend that torch.compile knows, or that the setup file registers."""
    via: Via = DEFAULT_VIA
    """The way to compile. All but `compile` are for inference."""
    weights: Weights = "pretrained"
    """Where the weights of a timm model or a Hub id come from. Seeded weights need no download."""
    seed: Annotated[int, Field(ge=0, lt=2**32), _NUMBER] = 1337
    """Seeds the input, seeded weights and every random number generator."""
    batch_size: Annotated[int, Field(ge=1, le=65536), _NUMBER] = 8
    """By default 8 for timm, 1 for Hugging Face and 4 for TorchBench. A factory sets its own."""
    parallel: Parallel | None = None
    """Run it on several ranks, wrapped in DDP, FSDP or FSDP2, against one unsharded reference."""
    ranks: Annotated[int, Field(ge=2, le=64), _NUMBER] = 2
    """How many processes run a case that has `parallel`, or a factory's `parallelize`."""
    quantize: Scheme | None = None
    """Quantise the Linear layers with torchao, in eager and compiled alike. For inference."""
    freezing: bool = False
    """Fold weights into the graph. Ignored in training."""
    max_autotune: bool = False
    """Let Inductor search for the fastest kernels."""
    cudagraphs: bool = True
    """Use CUDA graphs where the device has them."""
    dynamic: Annotated[bool | Literal["batch"], BeforeValidator(_dynamic)] = False
    """Compile for dynamic shapes: every dimension, or only the batch. Other sizes are called."""
    fullgraph: bool = False
    """Fail on a graph break in the model."""
    compile_mode: CompileMode | None = None
    """The `mode` of torch.compile. It then decides on CUDA graphs too."""
    compiled_autograd: bool = False
    """Capture the backward pass as it runs, and compile that. Ignored in inference."""
    channels_last: bool = False
    """Use the channels-last memory format for the model and its 4-D inputs."""
    emulate_precision_casts: bool = False
    """Make Inductor round between fused 16-bit operations, as eager does."""
    inductor_options: Annotated[dict[str, JsonValue], AfterValidator(_plain_json)] = Field(
        default_factory=dict
    )
    """Values for torch._inductor.config, by dotted name."""
    setup: Name | None = None
    """A Python file that each worker runs before it builds the model."""
    force_amp: bool = False
    """Use autocast in place of a plain cast to bfloat16 or float16."""
    optimizer: Literal["auto", "adam", "sgd", "none"] = "auto"
    """The optimiser stepped in training.

    `auto` is Adam on CUDA and ROCm. Elsewhere it is SGD with `parallel`, and otherwise none.
    """
    scaled_loss: bool = False
    """Divide the loss by 1000."""
    runs: Annotated[int, Field(ge=1, le=25), _NUMBER] = 1
    """Compile this many times. More than half must pass."""
    determinism: bool = False
    """Compile in two fresh processes, and require outputs that are equal bit for bit."""
    nondeterministic_ops: bool = False
    """Leave torch's deterministic mode off, as it is by default for a factory.

    Two eager runs then need only be close.
    """
    threads: Annotated[int, Field(ge=1, le=1024), _NUMBER] = 2
    """CPU threads per worker. The number changes the figures, so it is fixed."""

    @property
    def compiles_autograd(self) -> bool:
        return self.compiled_autograd and self.mode == "training"


class Limits(Record):
    """How a case is judged. A change here needs no new measurement."""

    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER] = 0.001
    """The pass rule's tolerance: by default 0.001 in inference and 0.01 in training.

    TorchBench has its own: 0.0001, or 0.001 in float16, under amp, and in training on a GPU.
    """
    small_tensor_multiplier: bool = False
    """Allow 10 times eager's error up to 10 elements, and 8 times up to 500."""
    cosine: bool = False
    """Compare by cosine similarity, which must be at least 0.99."""
    iou: bool = False
    """Compare boolean masks by intersection over union, which must be at least 0.99."""
    skip: bool = False
    """Do not run the case."""
    eager_not_deterministic: bool = False
    """Compile and run the case, but skip the comparison."""
    non_deterministic: bool = False
    """Count fail_accuracy and eager_two_runs_differ as passes."""
    accept: Literal[Failure, "finding"] | None = None
    """A failing status, or `finding`, that does not fail the report."""

    @property
    def is_noisy(self) -> bool:
        """The user has said that two runs of the model differ."""
        return self.non_deterministic or self.eager_not_deterministic


def profile_name(mode: Mode, dtype: Dtype) -> str:
    return f"{mode}-{dtype}"


def default_limits(mode: Mode | None) -> Limits:
    return Limits(tolerance=DEFAULT_TOLERANCE[mode or "inference"])


def suite_limits(case: Case) -> Limits:
    """Those that PyTorch's harness gives a model of this suite, unless it lists the model."""
    if source_of(case.model) is not TORCHBENCH:
        return default_limits(case.mode)
    trains_on_gpu = case.mode == "training" and case.device in ("cuda", "xpu")
    is_loose = trains_on_gpu or case.dtype in ("float16", "amp_fp16", "amp_bf16")
    return Limits(tolerance=0.001 if is_loose else 0.0001)
