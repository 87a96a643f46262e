"""What the runner asks of a worker."""

from dataclasses import dataclass, field
from typing import Literal

from .figures import CallName
from .links import Link
from .paths import Via
from .sensitivity import Sensitivity

Parallel = Literal["ddp", "fsdp", "fsdp2"]
Scheme = Literal["int8_weight_only", "int8_dynamic", "int4_weight_only", "float8_weight_only"]
# What the runner sets aside for each worker, in bytes.
HOST_MEMORY_PER_WORKER = 6 * 2**30


@dataclass(frozen=True)
class Recipe:
    """How to measure one case. Every choice that depends on the device or the mode is made."""

    model: str
    device: str
    training: bool
    # The names of torch dtypes: what the model is cast to, if at all, and what autocast uses.
    dtype: str | None
    autocast: str | None
    backend: str
    via: Via
    pretrained: bool
    seed: int
    batch_size: int
    dynamic: bool | Literal["batch"]
    channels_last: bool
    # Turned on before the setup file runs. The rest are left to TORCHINDUCTOR_* variables.
    switches: tuple[str, ...]
    setup: str | None
    # Set after the setup file has run.
    inductor_options: dict[str, object]
    optimizer: Literal["adam", "sgd"] | None
    scaled_loss: bool
    threads: int
    tolerance: float
    eager_may_differ: bool
    sensitivity: Sensitivity
    compile_threads: int | None = None
    cache: str | None = None
    fullgraph: bool = False
    compile_mode: str | None = None
    compiled_autograd: bool = False
    # Autocast, the loss and the optimiser stay outside the compile.
    model_only: bool = False
    # `backend` replaces the one in a model's own compile, as an experiment.
    forces_backend: bool = False
    quantize: Scheme | None = None
    nondeterministic_ops: bool = False
    parallel: Parallel | None = None
    ranks: int = 2
    # The seconds that a rank waits for the others.
    patience: float = 120.0


@dataclass(frozen=True)
class Symptom:
    """How to tell that a failure is still there. With no tensor, the failure is a crash."""

    tensor: str | None = None
    max_rmse: float | None = None
    ratio: float = 1.0
    # The call of a close look that shows it, if PyTorch's own comparison does not.
    call: CallName | None = None
    # It is in what the outputs share memory with, or in what a call does besides returning.
    aliasing: bool = False
    side_effect: bool = False
    # It is that this link fails.
    link: Link | None = None


@dataclass(frozen=True)
class DescribeInstallation:
    device: str | None


@dataclass(frozen=True)
class CheckNames:
    models: tuple[str, ...]
    # Those of `models` that need pretrained weights.
    pretrained: tuple[str, ...]
    backends: tuple[str, ...]
    options: tuple[str, ...]
    setup: str | None = None
    quantizes: bool = False
    precompiles: bool = False


@dataclass(frozen=True)
class Measure:
    recipe: Recipe
    runs: int = 1
    save_outputs: tuple[str, ...] = ()
    # Each file, and what to call it in a message.
    compare_outputs: dict[str, str] = field(default_factory=dict)
    # Main's `call_hashes`, if its figures may be reused.
    known: tuple[str, ...] = ()


@dataclass(frozen=True)
class MeasureEnvelope:
    recipe: Recipe


@dataclass(frozen=True)
class Bisect:
    recipe: Recipe
    symptom: Symptom


@dataclass(frozen=True)
class FindModule:
    recipe: Recipe
    symptom: Symptom


@dataclass(frozen=True)
class FindOperator:
    recipe: Recipe
    symptom: Symptom


@dataclass(frozen=True)
class CutOutKernel:
    recipe: Recipe
    # The file to save the kernel's inputs in.
    inputs: str


@dataclass(frozen=True)
class RunCommand:
    """A shell command of the config's, to be watched."""

    command: str
    # Where it runs, and where its news goes.
    root: str
    folder: str


@dataclass(frozen=True)
class Reproduce:
    """What a standalone script does."""

    recipe: Recipe
    symptom: Symptom


Job = (
    DescribeInstallation
    | CheckNames
    | Measure
    | MeasureEnvelope
    | Bisect
    | FindModule
    | FindOperator
    | CutOutKernel
    | RunCommand
)
