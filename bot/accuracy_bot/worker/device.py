"""Everything that depends on the kind of device. ROCm goes by the name `cuda`."""

from __future__ import annotations

import contextlib
import gc
import os
import platform
import re
import resource
from pathlib import Path
from typing import Any

import torch

from ..wire.policy import TF32_UNIT
from . import heap

ACCELERATORS = ("cuda", "xpu")
COLLECTIVES = {"cpu": "gloo", "cuda": "nccl", "xpu": "xccl"}
_BUILT_WITH = {"cuda": ("cuda", "hip"), "xpu": ("xpu",)}
_LIMITS = {
    "cuda": ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    "xpu": ("ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"),
}


def count(kind: str) -> int:
    if kind == "cpu":
        return 1
    module = getattr(torch, kind, None)
    return int(module.device_count()) if module and module.is_available() else 0


def why_none(kind: str) -> str:
    """What keeps torch from seeing a device of this kind that was asked for."""
    if present := count(kind):
        return f"it has {present}, numbered from 0"
    if not any(getattr(torch.version, each, None) for each in _BUILT_WITH[kind]):
        return f"this build has no support for {kind}"
    if limits := [f"{name}={os.environ[name]}" for name in _LIMITS[kind] if name in os.environ]:
        return f"{' and '.join(limits)} may hide it"
    return "the driver offers none"


def best() -> str:
    return next((kind for kind in ACCELERATORS if count(kind)), "cpu")


def select(device: torch.device) -> None:
    if device.type != "cpu":
        _module(device).set_device(device.index or 0)


def name(device: torch.device) -> str:
    if device.type != "cpu":
        return str(_module(device).get_device_name(device))
    found = re.search(r"^model name\s*:\s*(.+)", _read("/proc/cpuinfo"), re.MULTILINE)
    return found[1].strip() if found else f"{platform.machine()} CPU"


def memory(device: torch.device) -> int | None:
    if device.type == "cpu":
        return None
    return int(_module(device).get_device_properties(device).total_memory)


def peak_memory(device: torch.device) -> int:
    if device.type == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return int(_module(device).max_memory_reserved(device))


def versions(device: torch.device) -> dict[str, Any]:
    if device.type == "cpu":
        return {"cpu_capability": torch.backends.cpu.get_cpu_capability()}
    if device.type == "xpu":
        driver = torch.xpu.get_device_properties(device).driver_version
        return {"xpu": torch.version.xpu, "driver": driver}
    return {
        "cuda": torch.version.cuda,
        "rocm": torch.version.hip,
        "cudnn": torch.backends.cudnn.version(),
        "driver": _read(f"/sys/module/{'amdgpu' if torch.version.hip else 'nvidia'}/version"),
    }


def eager_is_exact(device: torch.device) -> bool:
    """ROCm's convolutions may differ from run to run."""
    return not (device.type == "cuda" and torch.version.hip)


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        _module(device).synchronize(device)


def keeping_random_state(device: torch.device, enabled: bool = True) -> Any:
    """A context whose draws are made again after it."""
    if device.type == "cpu":
        return torch.random.fork_rng([], enabled)
    return torch.random.fork_rng([device], enabled, device_type=device.type)


def seed(device: torch.device, number: int) -> None:
    """Unlike torch.manual_seed, it leaves every other device alone."""
    torch.default_generator.manual_seed(number)
    if device.type != "cpu":
        _module(device).default_generators[device.index or 0].manual_seed(number)


def free_memory(device: torch.device) -> int:
    if device.type != "cpu":
        module = _module(device)
        cached = module.memory_reserved(device) - module.memory_allocated(device)
        return int(module.mem_get_info(device)[0] + cached)
    found = re.search(r"MemAvailable:\s*(\d+)", _read("/proc/meminfo"))
    free = (
        int(found[1]) * 1024 if found else os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    )
    limit = _read("/sys/fs/cgroup/memory.max")
    used = re.search(r"^anon (\d+)", _read("/sys/fs/cgroup/memory.stat"))
    return min(free, int(limit) - int(used[1])) if limit.isdigit() and used else free


def uses_tf32(operator: str) -> bool:
    """Whether a GPU may cut this operator's float32 factors short."""
    if is_convolution := "convolution" in operator:
        owner = torch.backends.cudnn
    elif operator.endswith(("mm", "mv", "attention")):
        owner = torch.backends.cuda.matmul
    else:
        return False
    # The older switch raises once the newer one has been set.
    newer = getattr(owner, "conv", None) if is_convolution else owner
    precision = getattr(newer, "fp32_precision", None)
    return bool(owner.allow_tf32 if precision is None else precision == "tf32")


def unit_of(operator: str, result: torch.Tensor) -> float:
    """The largest share by which one of this operator's roundings moves a value."""
    if not (result.is_floating_point() or result.is_complex()):
        return 0.0
    if result.is_cuda and result.dtype == torch.float32 and uses_tf32(operator):
        return TF32_UNIT
    return float(torch.finfo(result.dtype).eps) / 2


def aligned(value: Any) -> Any:
    """Generated code may count on a GPU's tensors starting at a multiple of 16 bytes."""
    is_off = isinstance(value, torch.Tensor) and not value.is_cpu and value.data_ptr() % 16
    return value.new_empty_strided(value.shape, value.stride()).copy_(value) if is_off else value


def release_memory(device: torch.device) -> None:
    gc.collect()
    heap.trim()
    if device.type != "cpu":
        _module(device).empty_cache()


def _module(device: torch.device) -> Any:
    return getattr(torch, device.type)


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text(encoding="utf-8").strip()
    return ""
