"""Calls of torch's private API, which may change between releases."""

from __future__ import annotations

import contextlib
import copy
import importlib
import math
import os
import re
import shutil
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
import torch.utils._pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

_IN_PLACE_ARITHMETIC = {"add", "sub", "mul", "div", "addcmul", "addcdiv", "lerp", "index_add"}
_TEMPLATES = ("TritonTemplateCaller", "CppTemplateCaller", "DataProcessorChoiceCallerWrapper")
# These caches are keyed by the graph and torch's own files, so they would serve old code after
# a patch or a change to an out-of-tree backend. Generated kernels are keyed by their source.
_UNSAFE_CACHES = {
    torch._inductor.config: (
        "fx_graph_cache",
        "fx_graph_remote_cache",
        "autotune_local_cache",
        "autotune_remote_cache",
        "bundled_autotune_remote_cache",
    ),
    torch._functorch.config: ("enable_autograd_cache", "enable_remote_autograd_cache"),
    torch._dynamo.config: (
        "automatic_dynamic_local_pgo",
        "automatic_dynamic_remote_pgo",
        "caching_precompile",
    ),
}
_GRAPH_CACHES = (
    (torch._inductor.config, "fx_graph_cache", "torch._inductor.codecache", "FxGraphCache"),
    (
        torch._functorch.config,
        "enable_autograd_cache",
        "torch._functorch._aot_autograd.autograd_cache",
        "AOTAutogradCache",
    ),
)


def inductor_option_names() -> list[str]:
    return list(torch._inductor.config.get_config_copy())


def set_inductor_options(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        setattr(torch._inductor.config, name, value)


def backend_names() -> list[str]:
    return list(torch._dynamo.list_backends(exclude_tags=()))


def make_compiles_trustworthy() -> None:
    """No stale graph, and no quiet return to eager."""
    for config, names in _UNSAFE_CACHES.items():
        for name in names:
            if hasattr(config, name):
                setattr(config, name, False)
                if getattr(config, name):
                    raise RuntimeError(f"{name} would hide regressions, and something forces it on")
    torch._dynamo.config.suppress_errors = False
    keep_headers_in_cache()


def hide_no_graph() -> None:
    """Turn the graph caches off for good, since a graph that they serve is never lowered."""
    for config, names in _UNSAFE_CACHES.items():
        for name in names:
            if name.endswith("_cache") and "autotune" not in name and hasattr(config, name):
                config._config[name].env_value_force = False


def autotune_to_templates() -> None:
    """Deterministic algorithms make Inductor take ATen's kernel unmeasured, and test no template.

    It now takes the first template, where there is one, which is as repeatable.
    """
    chooser = importlib.import_module("torch._inductor.select_algorithm").AlgorithmSelectorCache
    if not (pick := getattr(chooser, "pick_deterministic_choice", None)):
        return

    def pick_template(self: Any, choices: list[Any]) -> Any:
        config = torch._inductor.config
        templates = [each for each in choices if type(each).__name__ in _TEMPLATES]
        is_tuning = config.max_autotune or config.max_autotune_gemm
        return templates[0] if templates and is_tuning else pick(self, choices)

    chooser.pick_deterministic_choice = pick_template


def cache_graphs_in(folder: str) -> None:
    """Turn on the local graph caches that users have, in a folder that no other compile sees."""
    for config, name, module, kind in _GRAPH_CACHES:
        owner = getattr(importlib.import_module(module), kind)
        # Were it renamed, the shared folder would serve stale graphs without a word.
        if not hasattr(owner, "_get_tmp_dir"):
            raise RuntimeError(f"this torch's {kind} cannot be given a folder of its own")
        owner._get_tmp_dir = staticmethod(lambda place=str(Path(folder, name)): place)
        config._config[name].env_value_force = True


def compiled_autograd(compiler: Callable[[Any], Any]) -> Any:
    return importlib.import_module("torch._dynamo.compiled_autograd")._enable(compiler)


def compile_settings_in(model: torch.nn.Module) -> list[Any]:
    """Of each submodule that torch.compile has wrapped. A deep copy would lose some of them."""
    return [vars(each)["dynamo_ctx"] for each in model.modules() if "dynamo_ctx" in vars(each)]


def is_compilers_file(path: str) -> bool:
    return bool(re.search(r"/torch/(_inductor|_functorch|_export|export|fx)/", path))


def reset() -> None:
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()


def draws_as_eager() -> bool:
    return bool(torch._inductor.config.fallback_random)


def has_cuda_graphs(device: torch.device) -> bool:
    """Whether any compile has been run as a CUDA graph, whose replay overwrites its outputs."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if device.type != "cuda" or trees is None:
        return False
    return trees.get_manager(device.index or 0, create_if_none_exists=False) is not None


@contextlib.contextmanager
def as_if_compiling() -> Iterator[None]:
    """Code that asks whether it is being compiled is told that it is."""
    with (
        patch.object(torch.compiler, "_is_compiling_flag", True),
        patch.object(torch.compiler, "is_dynamo_compiling", lambda: True),
    ):
        yield


def mark_batch_dynamic(tensor: torch.Tensor) -> None:
    if tensor.dim():
        torch._dynamo.maybe_mark_dynamic(tensor, 0)


def marked_dynamic(tensor: torch.Tensor) -> set[int]:
    """The dimensions that mark_dynamic or its kin were called for."""
    kinds = ("dynamic", "weak_dynamic", "unbacked")
    return {each for kind in kinds for each in getattr(tensor, f"_dynamo_{kind}_indices", ())}


def forbids_size(error: BaseException) -> bool:
    """Whether the model's owner has told Dynamo that this size does not occur."""
    return type(error).__name__ == "ConstraintViolationError" or "fail_on_recompile" in str(error)


def copy_dynamic_marks(source: torch.Tensor, target: torch.Tensor) -> None:
    """Those of mark_dynamic and its kin."""
    marks = {key: each for key, each in vars(source).items() if key.startswith("_dynamo_")}
    vars(target).update(copy.deepcopy(marks))


def with_more_recompiles() -> Any:
    """A context for calls of our own making, which must not use up the model's allowance."""
    config = torch._dynamo.config
    names = ("recompile_limit", "accumulated_recompile_limit")
    return config.patch(
        {name: 4 * getattr(config, name) for name in names if hasattr(config, name)}
    )


def compile_ahead_of_time(program: Any, folder: str) -> Any:
    path = str(Path(folder, "model.pt2"))
    package = torch._inductor.aoti_compile_and_package(program, package_path=path)
    return torch._inductor.aoti_load_package(package)


def can_precompile() -> bool:
    return hasattr(torch._dynamo.config, "enable_aot_compile")


def precompile(
    function: Callable[..., Any], arguments: tuple[Any, ...], folder: str, **settings: Any
) -> Any:
    """Compiled with no guards, saved, and loaded again by a Dynamo that has forgotten it."""
    path = Path(folder, "precompiled.pt")
    options = settings.pop("options") | {"guard_filter_fn": lambda guards: [False] * len(guards)}
    with torch._dynamo.config.patch(enable_aot_compile=True):
        compiled = torch.compile(function, fullgraph=True, options=options, **settings)
        compiled.aot_compile((arguments, {})).save_compiled_function(str(path))
        torch._dynamo.reset()
        with path.open("rb") as file:
            return torch.compiler.load_compiled_function(file)


def options_of_mode(mode: str | None) -> dict[str, Any]:
    return dict(torch._inductor.list_mode_options(mode or "default"))


def harness_loss() -> Any:
    """From a model's outputs to the mean of their means."""
    return importlib.import_module("torch._dynamo.testing").reduce_to_scalar_loss


def is_subclass(value: Any) -> bool:
    """Whether it is a tensor that runs its operators itself, as a quantised weight does."""
    plain = torch.Tensor.__torch_dispatch__
    return isinstance(value, torch.Tensor) and type(value).__torch_dispatch__ is not plain


def inner_tensors(subclass: torch.Tensor) -> dict[str, torch.Tensor]:
    if subclass.is_nested:
        # The rest of it is what it has cached so far.
        return {"values": subclass.values(), "offsets": subclass.offsets()}
    flatten = getattr(subclass, "__tensor_flatten__", None)
    names = flatten()[0] if flatten else [*vars(subclass), *getattr(subclass, "__slots__", ())]
    parts = {name: getattr(subclass, name, None) for name in names}
    return {name: each for name, each in parts.items() if isinstance(each, torch.Tensor)}


def as_plain_tensor(subclass: torch.Tensor) -> torch.Tensor:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunctionSubclass():
        if subclass.numel() and not subclass.data_ptr():
            raise ValueError(f"a {type(subclass).__name__} holds no values that can be compared")
        return subclass.detach().clone()


def map_tensors(function: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, function, tree)


def copies_of(tree: Any, spared: Any = ()) -> Any:
    """Each tensor is a new leaf, with the layout that it had and the memory that it shared."""
    storages: dict[int, Any] = {}
    sharers = Counter(memory_of(each)[0] for each in tensors_in(tree))
    bases: dict[int, torch.Tensor] = {}

    def with_its_base(tensor: torch.Tensor) -> torch.Tensor:
        """A graph that changes one of two inputs that overlap is given their base instead."""
        base = tensor if tensor._base is None else tensor._base
        is_plain = type(base) is torch.Tensor and base.dtype == tensor.dtype
        is_plain = is_plain and not (base.requires_grad or tensor.requires_grad or tensor.is_conj())
        if not is_plain or sharers[memory_of(tensor)[0]] < 2 or isinstance(tensor, spared):
            return copy_of(tensor)
        if id(base) not in bases:
            bases[id(base)] = copy_of(base)
        if tensor is base:
            return bases[id(base)]
        return bases[id(base)].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def copy_of(tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, spared):
            return tensor
        if is_subclass(tensor) or tensor.layout != torch.strided or tensor.is_conj():
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        storage = tensor.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.clone()
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        copied = tensor.detach().new_empty(0).set_(storages[storage._cdata], *layout)
        return copied.requires_grad_(tensor.requires_grad)

    return map_tensors(with_its_base, tree)


@contextlib.contextmanager
def holding(tensors: list[torch.Tensor], stand_ins: list[torch.Tensor]) -> Iterator[None]:
    """Each tensor has its stand-in's memory for a while, and then shows no sign of a change."""
    with contextlib.ExitStack() as stack:
        for tensor, stand_in in zip(tensors, stand_ins, strict=True):
            if not tensor.is_inference():
                stack.enter_context(torch.autograd._unsafe_preserve_version_counter(tensor))
            stack.callback(setattr, tensor, "data", tensor.data)
            tensor.data = stand_in.data
        yield


@contextlib.contextmanager
def no_warnings() -> Iterator[None]:
    """`warnings.catch_warnings` would make Python forget which ones it has shown."""
    filters: Any = warnings.filters
    filters.insert(0, ignoring := ("ignore", None, Warning, None, 0))
    try:
        yield
    finally:
        filters.remove(ignoring)


def leaves_in(tree: Any) -> list[Any]:
    return list(pytree.tree_leaves(tree))


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_leaves(kind: type, function: Callable[[Any], Any], tree: Any) -> Any:
    return pytree.tree_map_only(kind, function, tree)


def around_operators(
    call: Callable[[Any, Any, dict[str, Any]], Any], enters_subclasses: bool = False
) -> Any:
    """A context in which `call` gets each operator with its arguments, and has to run it."""

    class Around(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if enters_subclasses and any(map(is_subclass, tensors_in((args, kwargs)))):
                return NotImplemented
            return call(op, args, kwargs or {})

    return Around()


@contextlib.contextmanager
def deterministic() -> Iterator[None]:
    """For eager's kernels alone. The public switch changes Inductor's config too."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=only_warned or not was_on)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=only_warned)


def unobserved() -> Any:
    """A context that `around_operators` does not reach into."""
    return _disable_current_modes()


def operator_name(operator: Any) -> str:
    return str(operator._opname)


def by_name(operator: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return (
        dict(zip((each.name for each in operator._schema.arguments), args, strict=False)) | kwargs
    )


def is_operator(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload)


def is_called_for_effect(target: Any) -> bool:
    """Whether it is a custom operator that returns nothing and declares that it changes nothing."""
    target = getattr(target, "_opoverload", target)
    if isinstance(target, torch._ops.OpOverloadPacket):
        target = getattr(target, target.overloads()[0])
    if not is_operator(target) or is_torchs_operator(target):
        return False
    return not (target._schema.returns or target._schema.is_mutable)


def memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    """What tells its storage from others, and how many elements a copy of that would have."""
    if is_subclass(tensor) or tensor.layout != torch.strided:
        return id(tensor), tensor.numel()
    storage = tensor.untyped_storage()
    return storage._cdata, storage.nbytes() // tensor.element_size()


def is_higher_order(target: Any) -> bool:
    """Whether it takes a graph or a kernel, as torch.cond does."""
    return isinstance(target, torch._ops.HigherOrderOperator)


def draws_for_a_checkpoint(target: Any) -> bool:
    """Whether it runs a random operator, and saves or restores the generator's state."""
    return is_higher_order(target) and target.name().endswith("_rng_state")


def is_torchs_operator(target: Any) -> bool:
    return is_operator(target) and target.namespace in ("aten", "prims")


def only_views(operator: Any) -> bool:
    is_in_place = torch.Tag.inplace_view in operator.tags
    return bool(operator.is_view or is_in_place or operator_name(operator) == "_unsafe_view")


def is_surely_contiguous(example: torch.Tensor) -> bool:
    """Of a tensor whose sizes are symbols. It starts its memory, and no guard is added."""
    is_true = importlib.import_module("torch.fx.experimental.symbolic_shapes").statically_known_true
    strides = [math.prod(example.shape[axis + 1 :]) for axis in range(example.dim())]
    pairs = zip((0, *strides), (example.storage_offset(), *example.stride()), strict=True)
    return all(is_true(wanted == actual) for wanted, actual in pairs)


def is_view_of(node: Any, other: Any) -> bool:
    return bool(is_operator(node.target) and node.target.is_view and node.args[0] is other)


def base_of(node: Any) -> Any:
    """The node of a graph whose memory this one is a view of, or else itself."""
    while is_operator(node.target) and node.target.is_view:
        node = node.args[0]
    return node


def written_by(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that it declares that it changes."""
    if not (is_operator(operator) and operator._schema.is_mutable):
        return []
    named = by_name(operator, args, kwargs)
    changed = [a.name for a in operator._schema.arguments if a.alias_info and a.alias_info.is_write]
    return [each for each in leaves_in([named.get(name) for name in changed]) if each is not None]


def run_on_copies(operator: Any, args: Any, kwargs: Any, convert: Callable[..., Any]) -> Any:
    """What it writes to a converted tensor goes back to the given one, which it then returns."""
    copies = map_tensors(convert, (args, kwargs))
    result = operator(*copies[0], **copies[1])
    written = written_by(operator, args, kwargs), written_by(operator, *copies)
    changed = {id(copied): given.copy_(copied) for given, copied in zip(*written, strict=True)}
    return map_tensors(lambda each: changed.get(id(each), each), result)


def as_traced() -> Any:
    """A context in which composite operators fall into the pieces that the compiler sees."""
    return importlib.import_module("torch._dispatch.python").enable_python_dispatcher()


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def is_in_compiled_autograd() -> bool:
    return bool(
        importlib.import_module("torch._dynamo.compiled_autograd").compiled_autograd_enabled
    )


def writes_values(operator: Any) -> bool:
    """Whether its results are new values: not a view, and not only a change of shape in place."""
    aliases = [each.alias_info for each in operator._schema.returns if each.alias_info]
    return not aliases or operator_name(operator).removesuffix("_") in _IN_PLACE_ARITHMETIC


def adam_is_capturable(device_type: str) -> bool:
    adam: Any = importlib.import_module("torch.optim.adam")
    return device_type in adam._get_capturable_supported_devices(supports_xla=False)


def bisect(
    backend: str, passes: Callable[[], bool], folder: str, only: str
) -> tuple[str | None, str | None]:
    """The subsystem of `backend` that makes `passes` false, and the pass or operator in it.

    It tries the subsystems that have `only` in their names.
    """
    module: Any = importlib.import_module("torch._inductor.compiler_bisector")
    # The backend is known, and the options that the bisector toggles have their own experiments.
    subsystems = [
        each
        for each in module.BACKENDS[backend]
        if getattr(each, "config_field", "") not in ("fallback_random", "emulate_precision_casts")
        and each.name != "cudagraphs"
        and only in each.name
    ]
    module.BACKENDS.clear()
    module.BACKENDS[backend] = subsystems
    # Its state would otherwise go in the kernel cache, where other workers would obey it.
    module.CompilerBisector.get_dir = staticmethod(lambda: str(Path(folder, "state")))

    def attempt() -> bool:
        # Without this it hits the recompile limit, and blames the wrong subsystem.
        reset()
        return passes()

    found = module.CompilerBisector.do_bisect(attempt)
    return (found.subsystem, found.debug_info) if found else (None, None)


def keep_headers_in_cache() -> None:
    # By default precompiled headers go under TMPDIR, where every PR's run could write main's.
    codecache: Any = importlib.import_module("torch._inductor.codecache")
    if shutil.which("openssl") is None:
        # Inductor runs it to hash a header, and fails without it. Compiling is then only slower.
        wanted = {"cpp_cache_precompile_headers", "aot_inductor.precompile_headers"}
        set_inductor_options(dict.fromkeys(wanted.intersection(inductor_option_names()), False))
    if cache := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        codecache._HEADER_DIR = str(Path(cache, "headers"))
        codecache._HEADER_LOCK_DIR = str(Path(cache, "headers", "locks"))
