"""From a case's settings and limits to the recipe that a worker follows."""

from typing import Literal

from accuracy_bot.runner.plan import Task
from accuracy_bot.wire.jobs import Recipe
from accuracy_bot.wire.sensitivity import Sensitivity
from accuracy_bot.wire.switches import ALWAYS_ON, CUDA_GRAPHS, SWITCHES

_HALF = {
    "bfloat16": "bfloat16",
    "amp_bf16": "bfloat16",
    "float16": "float16",
    "amp_fp16": "float16",
}


def recipe_for(task: Task, device: str) -> Recipe:
    """Files keep the names that the config gives them."""
    settings, limits, kind = task.settings, task.limits, device.partition(":")[0]
    half = _HALF.get(settings.dtype)
    uses_amp = settings.dtype.startswith("amp") or settings.force_amp
    switched_on = (
        switch.option
        for switch in SWITCHES
        if getattr(settings, switch.setting) and switch.applies(settings.mode, kind)
        if not (switch.option == CUDA_GRAPHS and settings.compile_mode)
    )
    return Recipe(
        model=task.case.model,
        device=device,
        training=settings.mode == "training",
        dtype=None if task.keeps_dtypes else half if half and not uses_amp else "float32",
        autocast=half if uses_amp else None,
        backend=settings.backend,
        via=settings.via,
        pretrained=settings.weights == "pretrained",
        seed=settings.seed,
        batch_size=max(settings.batch_size, settings.ranks if settings.parallel else 1),
        dynamic=settings.dynamic,
        channels_last=settings.channels_last,
        switches=(*ALWAYS_ON, *switched_on),
        setup=settings.setup,
        inductor_options=dict(settings.inductor_options),
        optimizer=_optimizer(task, kind),
        scaled_loss=settings.scaled_loss,
        threads=settings.threads,
        tolerance=limits.tolerance,
        eager_may_differ=limits.is_noisy,
        sensitivity=Sensitivity(settings.dtype),
        fullgraph=settings.fullgraph,
        compile_mode=settings.compile_mode,
        compiled_autograd=settings.compiles_autograd,
        # A call of backward() is a graph break.
        model_only=settings.fullgraph or settings.compiles_autograd,
        forces_backend=task.forces_backend,
        quantize=settings.quantize,
        parallel=settings.parallel,
        ranks=settings.ranks,
        nondeterministic_ops=settings.nondeterministic_ops and not settings.determinism,
    )


def _optimizer(task: Task, device_kind: str) -> Literal["adam", "sgd"] | None:
    choice = task.settings.optimizer
    if task.settings.mode != "training" or choice == "none":
        return None
    if choice == "auto":
        return "adam" if device_kind == "cuda" else "sgd" if task.settings.parallel else None
    return choice
