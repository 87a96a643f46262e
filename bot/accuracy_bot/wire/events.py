"""What a worker tells the runner: facts, which the runner turns into statuses."""

from dataclasses import dataclass
from typing import Literal

from .figures import CallName, Figures
from .links import LinkFigures
from .machine_faults import MachineFault

FloatName = Literal["float64", "float32", "bfloat16", "float16"]
Step = Literal["build", "first_eager_run", "second_eager_run", "compiled_run", "comparison"]


@dataclass(frozen=True)
class Stage:
    """What the worker is about to do, in case it dies there."""

    name: str


@dataclass(frozen=True)
class FilesRead:
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Environment:
    facts: dict[str, str]


@dataclass(frozen=True)
class Built:
    weights_hash: str
    inputs_hash: str
    # That of most of its weights, if it was not cast.
    own_dtype: FloatName | None = None


@dataclass(frozen=True)
class EagerDiffers:
    error: str
    # Nothing will be compiled.
    stops: bool


@dataclass(frozen=True)
class NoReference:
    error: str
    out_of_memory: bool


@dataclass(frozen=True)
class Raised:
    """An exception ended the job."""

    step: Step
    error: str
    out_of_memory: bool
    weights_unavailable: bool = False
    # Dynamo captured no graph at all, for this reason if it gave one.
    nothing_compiled: str | None = None
    machine_fault: MachineFault | None = None


@dataclass(frozen=True)
class Alias:
    """An output that shares memory with something on one side only."""

    output: str
    other: str
    in_eager: bool


@dataclass(frozen=True)
class BlindSpot:
    """Why a pass would mean nothing."""

    kind: Literal[
        "no_values",
        "optimizer_diverges",
        "hidden_tensor",
        "foreign_weights",
        "not_compiled",
        "recompile_limit",
        "suppressed_error",
        "command_failed",
        "compiled_nothing",
        "graph_left_out",
        MachineFault,
    ]
    # The functions or types concerned, or Dynamo's reason.
    detail: str = ""


@dataclass(frozen=True)
class Unfinished:
    check: str
    error: str
    out_of_memory: bool
    machine_fault: MachineFault | None = None
    call: CallName | None = None
    # The model takes none of the inputs that the check made up, which no second try would change.
    is_refused: bool = False


@dataclass(frozen=True)
class SideEffect:
    """Python state that only eager changes, or an output that only a compiled call overwrites."""

    kind: Literal["lost", "overwritten"]
    name: str


@dataclass(frozen=True)
class OtherSize:
    """A call that tried a dynamic compile at another size."""

    call: CallName
    shapes: str
    recompiled: bool


@dataclass(frozen=True)
class Quantization:
    """What `quantize` did to the model. Each figure is an RMSE over the outputs' own RMS."""

    layers: int
    linear_layers: int
    # Quantised eager against the unquantised model in float64, which is not the compiler's doing.
    loss: float | None = None
    compiled_to_eager: float | None = None


@dataclass(frozen=True)
class LookedCloser:
    """Follows `Compared`, so that a death on the way costs no status."""

    torch_seconds: float
    tensors: tuple[Figures, ...] = ()
    # The call that is measured most closely, and whether `Compared.tensors` holds the rest of it.
    main_call: CallName = "judged"
    extends_tensors: bool = True
    unfinished: tuple[Unfinished, ...] = ()
    # How the compiled model failed where eager did not, and on which call.
    error: str | None = None
    error_call: CallName | None = None
    # None unless the compile is dynamic.
    sizes: tuple[OtherSize, ...] | None = None
    call_hashes: tuple[str, ...] = ()
    links: tuple[LinkFigures, ...] = ()
    side_effects: tuple[SideEffect, ...] = ()
    # Sentences on what was changed or left out in order to measure it.
    left_out: tuple[str, ...] = ()
    # The values that its ranks get wrong with no compiler. None if it has no ranks.
    wrong_uncompiled: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Compared:
    """One compiled run."""

    tensors: tuple[Figures, ...]
    first_call: tuple[Figures, ...]
    outputs_hash: str
    graph_breaks: int
    folded_convs: int
    warnings: tuple[str, ...] = ()
    # How it differs from saved outputs that it was to match.
    bitwise_difference: str | None = None
    torch_seconds: float = 0.0
    # The model's own operators in Dynamo's graphs, where the path has any.
    compiled_operators: int | None = None
    blind_spots: tuple[BlindSpot, ...] = ()
    aliases: tuple[Alias, ...] = ()
    # The backend of the model's own compile, if it has one.
    own_backend: str | None = None
    quantization: Quantization | None = None
    cudagraph_skips: int = 0


@dataclass(frozen=True)
class Reused:
    """In place of `Compared` and `LookedCloser`, when every call gave the bits that main's did."""

    # It has no figures.
    compared: Compared


@dataclass(frozen=True)
class FoundDevice:
    id: str
    name: str
    memory: int | None


@dataclass(frozen=True)
class Installed:
    devices: tuple[FoundDevice, ...]
    toolchain: str
    torch_version: str = ""
    # Why there is no device, as far as the worker can tell.
    absence: str = ""


@dataclass(frozen=True)
class Problem:
    """Why a name cannot be used."""

    message: str
    # The name as the config may have it, and what the user may have meant.
    name: str | None = None
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class NamesChecked:
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Envelope:
    envelope: dict[str, float]


@dataclass(frozen=True)
class Bisection:
    subsystem: str | None
    operator: str | None


@dataclass(frozen=True)
class ModuleSearch:
    reproduced: bool
    module: str | None = None
    in_backward: bool = False


@dataclass(frozen=True)
class OperatorSearch:
    operator: str | None
    in_backward: bool = False
    # The backend gets even a graph that only copies its input wrong.
    is_any_graph: bool = False


@dataclass(frozen=True)
class KernelScript:
    source: str


@dataclass(frozen=True)
class CommandEnded:
    code: int


@dataclass(frozen=True)
class Done:
    """The job ended by itself."""

    # Of its own process, so without the wait for a compiler that a warm cache saves.
    cpu_seconds: float = 0.0


Answer = (
    Installed | NamesChecked | Envelope | Bisection | ModuleSearch | OperatorSearch | KernelScript
)
Event = (
    Stage
    | FilesRead
    | Environment
    | Built
    | EagerDiffers
    | NoReference
    | Raised
    | Compared
    | LookedCloser
    | Reused
    | CommandEnded
    | Answer
    | Done
)
