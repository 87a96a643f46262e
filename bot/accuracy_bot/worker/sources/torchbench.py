"""Loads a model and its inputs from the user's copy of TorchBench."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchbenchmark

from ...wire.events import Problem
from ...wire.jobs import Recipe
from ...wire.sources import TORCHBENCH, bare_name
from ..copies import copying
from ..event_log import FactoryMistake
from ..example import Example
from ..hooks import torch_internals
from . import as_arguments, turn_dropout_off

# What PyTorch's harness knows of single models.
_FIXED_BATCH = ("demucs", "pytorch_struct", "pyhpc_turbulent_kinetic_energy", "vision_maskrcnn")
_NEEDS_TRAIN_MODE = re.compile(
    r"detectron2_(faster|mask)rcnn_r_\w+|tts_angular|tacotron2|demucs|hf_Reformer|pytorch_struct"
    r"|yolov3|modded_nanogpt"
)
_YOLO_IMAGE = (3, 384, 512)
# Boxes are sorted by score, and rounding reorders all but the best few.
_MASK_RCNN_TRAINING = {"model_kwargs": {"box_detections_per_img": 4}}


def problems(name: str, pretrained: bool) -> Iterator[Problem]:
    if bare_name(name) not in (modules := _modules()):
        known = tuple(TORCHBENCH.prefix + each for each in modules)
        yield Problem(f"unknown TorchBench model {name!r}.", name, known)


def build(recipe: Recipe) -> Example:
    name, cudnn = bare_name(recipe.model), torch.backends.cudnn
    flags = cudnn.benchmark, cudnn.deterministic
    try:
        benchmark = _construct(name, recipe)
    except ModuleNotFoundError as error:
        raise FactoryMistake(
            f"{recipe.model} needs {error.name}. Run `python install.py {name}` in the clone."
        ) from error
    model, given = benchmark.get_module()
    # Some models set these for speed when they are imported.
    cudnn.benchmark, cudnn.deterministic = flags
    if name == "yolov3":
        given = torch.rand(benchmark.batch_size, *_YOLO_IMAGE)
    if name.startswith("hf") and hasattr(model, "config"):
        model.config.use_cache = False
    turn_dropout_off(model)
    return Example(
        model.cpu(),
        copying.map_inputs(_on_host, (as_arguments(given),)),
        loss=torch_internals.harness_loss(),
        trains_in_eval_mode=not _NEEDS_TRAIN_MODE.fullmatch(name),
        facts={"batch_size": str(benchmark.batch_size)},
    )


def _modules() -> dict[str, str]:
    """By the name of each model. Where both folders have one, `models` wins."""
    return {
        path.parent.name: f"torchbenchmark.{folder}.{path.parent.name}"
        for folder in ("canary_models", "models")
        for root in torchbenchmark.__path__
        for path in Path(root, folder).glob("*/__init__.py")
    }


def _construct(name: str, recipe: Recipe) -> Any:
    kind = importlib.import_module(_modules()[name]).Model
    is_fixed = name in _FIXED_BATCH or not getattr(kind, "ALLOW_CUSTOMIZE_BSIZE", True)
    return kind(
        test="train" if recipe.training else "eval",
        # A model may keep the device that it is given, so it has to be the real one.
        device=torch.device(recipe.device).type,
        batch_size=None if is_fixed else recipe.batch_size,
        extra_args=[],
        **(_MASK_RCNN_TRAINING if name == "vision_maskrcnn" and recipe.training else {}),
    )


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().requires_grad_(tensor.requires_grad)
