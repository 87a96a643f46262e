"""The settings that turn on an Inductor option, and where each has any effect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Switch:
    setting: str
    option: str
    # Which way a diagnosis turns it, to see whether the error goes away.
    safe_value: bool = False
    # It moves roundings and nothing else, so it can be the remedy for a rounding failure.
    only_rounds: bool = False
    only_mode: str | None = None
    only_device: str | None = None

    def applies(self, mode: str, device_kind: str | None) -> bool:
        return self.only_mode in (None, mode) and self.only_device in (None, device_kind)


CUDA_GRAPHS = "triton.cudagraphs"
SWITCHES = (
    Switch("emulate_precision_casts", "emulate_precision_casts", safe_value=True, only_rounds=True),
    Switch("freezing", "freezing", only_rounds=True, only_mode="inference"),
    Switch("cudagraphs", CUDA_GRAPHS, only_device="cuda"),
    Switch("max_autotune", "max_autotune"),
)
# Makes the compiled model draw the random numbers that eager does.
ALWAYS_ON = ("fallback_random",)

# Those of torch's own that are recorded with the environment. A model's code may set them.
TORCH_SWITCHES = ("deterministic_algorithms", "cudnn_benchmark", "tf32_matmul", "tf32_convolution")

# Set while a case is measured, so that a factory's file cannot start a measurement of its own.
IN_WORKER = "ACCURACY_BOT_WORKER"
# Torch reads these when it is imported or when CUDA starts.
PROCESS_ENVIRONMENT = {
    IN_WORKER: "1",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    # The worker turns these off too, but a variable that a CI job exports would outrank it.
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_LOCAL_PGO": "0",
}
