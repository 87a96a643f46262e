"""What each list in the YAML files of the harness's three suites means, as overrides.

Tolerances are in the order in which a later one wins, which is how the harness ranks them.
`profile` marks a list that applies only with that setting.
"""

from typing import Any

from accuracy_bot.wire.sources import HUGGING_FACE, TIMM, TORCHBENCH, Source

Values = dict[str, Any]
Meanings = dict[str, list[Values]]
# Stands for the number that a list gives with each name.
ITS_NUMBER = object()

_TRAINING = {"mode": "training"}
_INFERENCE = {"mode": "inference"}
_AMP = ("amp_fp16", "amp_bf16")
_GPU_TRAINING = [_TRAINING | {"device": device} for device in ("cuda", "xpu")]
_HALF = [{"dtype": dtype} for dtype in ("float16", *_AMP)]


def _each(selectors: list[Values], **values: Any) -> list[Values]:
    return [selector | values for selector in selectors]


_SKIPS: Meanings = {
    "skip.all": [{"skip": True}],
    **{f"skip.device.{name}": [{"device": name, "skip": True}] for name in ("cpu", "cuda", "xpu")},
    "accuracy.skip.large_models": [{"skip": True}],
}
_NOISE: Meanings = {
    "accuracy.skip.eager_not_deterministic": [_TRAINING | {"eager_not_deterministic": True}],
    "non_deterministic": [{"non_deterministic": True}],
}
_TIMM: Meanings = {
    "tolerance.higher_fp16_xpu": [
        _TRAINING | {"dtype": "float16", "device": "xpu", "tolerance": 0.04}
    ],
    "tolerance.higher_amp": [_TRAINING | {"dtype": dtype, "tolerance": 0.04} for dtype in _AMP],
    "tolerance.higher_training": [_TRAINING | {"tolerance": 0.04}],
    "tolerance.even_higher": [_TRAINING | {"tolerance": 0.08}],
    "tolerance.even_higher_max_autotune": [{"profile": "max_autotune", "tolerance": 0.08}],
    "tolerance.freezing": [{"profile": "freezing", "tolerance": 0.08}],
    "tolerance.highest_training": [_TRAINING | {"tolerance": 0.16}],
    "tolerance.cosine": [{"cosine": True}],
    "require_larger_multiplier_for_smaller_tensor": [{"small_tensor_multiplier": True}],
    "scaled_compute_loss": [{"scaled_loss": True}],
    "emulate_precision_casts": [{"emulate_precision_casts": True}],
    "dtype.force_amp_for_fp16_bf16_models": [{"force_amp": True}],
}
_HUGGING_FACE: Meanings = {
    "tolerance.higher_training": [_TRAINING | {"tolerance": 0.02}],
    "tolerance.higher_max_autotune_training": [{"profile": "max_autotune", "tolerance": 0.02}],
    "tolerance.higher_inference": [_INFERENCE | {"tolerance": 0.004}],
    "tolerance.higher_inference_cpu": [_INFERENCE | {"device": "cpu", "tolerance": 0.005}],
    # The harness has this one in its code.
    "require_larger_multiplier_for_smaller_tensor": [{"small_tensor_multiplier": True}],
    # An override cannot change the dtype, and under autocast the weights stay in float32.
    "only_fp32": [{"force_amp": True}],
}
_TORCHBENCH: Meanings = {
    "skip.test.training": [_TRAINING | {"skip": True}],
    "skip.multiprocess": [{"skip": True}],
    **{
        f"skip.freezing.{name}": [{"profile": "freezing_amp", "device": name, "skip": True}]
        for name in ("cpu", "cuda")
    },
    "dtype.force_amp_for_fp16_bf16_models": [
        {"force_amp": True},
        {"dtype": "bfloat16", "tolerance": 0.001},
    ],
    # It names the tolerance that GPU training has anyway.
    "tolerance.higher": [],
    "tolerance.even_higher": _each([*_GPU_TRAINING, *_HALF], tolerance=0.08),
    "tolerance.cosine": [
        each | {"dtype": dtype, "cosine": True}
        for each in _GPU_TRAINING
        for dtype in ("float32", "bfloat16")
    ],
    "tolerance.higher_bf16_xpu": [{"dtype": "bfloat16", "device": "xpu", "tolerance": 0.08}],
    "tolerance.higher_bf16": [{"dtype": "bfloat16", "tolerance": 0.01}],
    "tolerance.higher_fp16": _each(_HALF, tolerance=0.01),
    "tolerance.freezing.even_higher": [{"profile": "freezing_amp", "tolerance": 0.08}],
    "tolerance.freezing.higher_fp16": [{"profile": "freezing_amp", "tolerance": 0.01}],
    "tolerance.use_iou_for_bool_masks": [{"iou": True}],
    "tolerance.accuracy_check_runs": [{"runs": ITS_NUMBER}],
    "accuracy.max_batch_size": [{"batch_size": ITS_NUMBER}],
    "require_larger_multiplier_for_smaller_tensor": [{"small_tensor_multiplier": True}],
    "disable_cudagraph": [{"cudagraphs": False}],
}
MEANINGS: dict[Source, Meanings] = {
    suite: _SKIPS | own | _NOISE
    for suite, own in ((TIMM, _TIMM), (HUGGING_FACE, _HUGGING_FACE), (TORCHBENCH, _TORCHBENCH))
}

_FOR_SPEED = "it applies only to performance runs"
_FOR_EXPORT = "it applies only with AOTInductor. Skip those in a profile that has `via`"
_BUILT_IN = "PyTorch's own list is built in, and cannot be changed"
WHY_NOT = {
    "skip.device.cpu_aarch64": "an override cannot select a processor. Give those runners a "
    "`target`, and skip by that",
    "batch_size.ci_accuracy": "it applies only to CUDA training with --ci. Set `batch_size` in an "
    "override if you need it",
    "tolerance.iou_thresholds": "`iou` always asks for 0.99",
    "dtype.force_fp16_for_bf16_models": "an override cannot change the dtype",
    "dtype.amp_dtype_bfloat16": "an override cannot change the dtype",
    "canary_models": "any canary model can be listed under `models`",
    **dict.fromkeys(("only_inference", "only_training", "dont_change_batch_size"), _BUILT_IN),
    **dict.fromkeys(("skip.control_flow", "skip.export_not_supported"), _FOR_EXPORT),
    **dict.fromkeys(("slow", "very_slow", "trt_not_yet_working"), _FOR_SPEED),
    **{f"batch_size.{key}": _FOR_SPEED for key in ("divisors", "training", "inference")},
    "detectron2_models": "it only names a group for other lists",
}
# Lists that only one suite's file has.
TELLTALES = {
    HUGGING_FACE: {"only_inference", *_HUGGING_FACE} - {*_TIMM},
    TORCHBENCH: {"only_training", "dont_change_batch_size", *_TORCHBENCH} - {*_TIMM},
    TIMM: {*_TIMM} - {*_HUGGING_FACE, *_TORCHBENCH},
}
