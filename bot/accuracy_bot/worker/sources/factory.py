"""A function of the user's that returns a model and says how to call it."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from torch import nn

from ...wire.events import Problem
from ...wire.jobs import Recipe
from ...wire.paths import PATHS
from ...wire.sources import function_of
from .. import environment
from ..copies.functions import Function
from ..event_log import FactoryMistake
from ..example import Example
from ..hooks import torch_internals
from . import as_arguments

MAX_CALLS = 256
_HOOKS = ("loss", "compile", "step", "parallelize")
_KEYS = ("model", "inputs", "calls", *_HOOKS)


def build(recipe: Recipe) -> Example:
    try:
        made = _as_dict(_find(recipe.model)())
        _check(made, recipe)
    except FactoryMistake as mistake:
        raise FactoryMistake(f"{recipe.model} {mistake}") from None
    model = made["model"] if isinstance(made["model"], nn.Module) else Function(made["model"])
    hook = made.get("compile")
    return Example(
        model,
        tuple(map(as_arguments, made["calls"] if "calls" in made else [made["inputs"]])),
        loss=made.get("loss"),
        compile=None if hook is None else partial(_compile_with, hook, recipe.model),
        step=made.get("step"),
        parallelize=made.get("parallelize"),
        is_as_made=True,
        is_scripted="calls" in made or made.get("step") is not None,
    )


def problems(name: str, pretrained: bool) -> Iterator[Problem]:
    # The runner has found a file's function. A crash in the user's code is a case's status.
    if function_of(name) is None:
        package = name.partition(":")[0].partition(".")[0]
        environment.allow_imports_from()
        if importlib.util.find_spec(package) is None:
            fix = "Install it, set PYTHONPATH, or name the file, as in models.py:function."
            yield Problem(f"{name}: there is no module {package!r}. {fix}", name)


def _find(name: str) -> Callable[[], Any]:
    place, _, function = name.rpartition(":")
    environment.allow_imports_from()
    module = environment.run_file(place) if function_of(name) else importlib.import_module(place)
    found = getattr(module, function, None)
    if not callable(found):
        functions = [key for key, each in vars(module).items() if inspect.isfunction(each)]
        raise FactoryMistake(f"names no function.{_hint(function, functions)}")
    if not _needs_no_arguments(found):
        raise FactoryMistake("must take no arguments. Give them defaults, or wrap it.")
    factory: Callable[[], Any] = found
    return factory


def _as_dict(made: Any) -> Mapping[str, Any]:
    if isinstance(made, tuple | list) and len(made) in (2, 3):
        return dict(zip(("model", "inputs", "loss"), made, strict=False))
    if isinstance(made, Mapping):
        return made
    raise FactoryMistake(
        "must return (module, example_inputs), and optionally a loss, or a dict with `model` and "
        f"`inputs`. It returned {_kind(made)}."
    )


def _check(made: Mapping[str, Any], recipe: Recipe) -> None:
    for key in made:
        if key not in _KEYS:
            hint = _hint(str(key), _KEYS) or f" The keys are {', '.join(_KEYS)}."
            raise FactoryMistake(f"returned the unknown key {key!r}.{hint}")
    model = made.get("model")
    if not callable(model) or isinstance(model, type):
        raise FactoryMistake(
            f"returned {_kind(model)} as its model. Give a module, a function or a bound method."
        )
    if ("inputs" in made) == ("calls" in made):
        raise FactoryMistake("must return either `inputs`, for one call, or `calls`, for several.")
    calls = made.get("calls", [None])
    if not isinstance(calls, list | tuple) or not 0 < len(calls) <= MAX_CALLS:
        raise FactoryMistake(f"must return `calls` as a list of 1 to {MAX_CALLS} calls' inputs.")
    for key in _HOOKS:
        if made.get(key) is not None and not callable(made[key]):
            raise FactoryMistake(f"returned {_kind(made[key])} as `{key}`. Give a function.")
        if made.get(key) is not None and key != "loss" and not PATHS[recipe.via].keeps_modules:
            raise FactoryMistake(f"has `{key}`, which `via: {recipe.via}` cannot use. Remove one.")


def _compile_with(hook: Callable[[Any], Any], name: str, model: Any) -> Any:
    try:
        compiled = hook(model)
    except Exception as error:
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        if any(map(torch_internals.is_compilers_file, files)):
            raise
        raise FactoryMistake(f"{name} has a `compile` that raises {error!r}") from error
    if compiled is not None and not callable(compiled):
        raise FactoryMistake(
            f"{name} has a `compile` that returns {_kind(compiled)}. Return what is to be called."
        )
    # Module.compile() works in place, and returns nothing.
    return model if compiled is None else compiled


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        return False
    return True


def _hint(typed: str, choices: Any) -> str:
    return "".join(
        f" Did you mean {each!r}?" for each in difflib.get_close_matches(typed, choices, 1)
    )


def _kind(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return "nothing" if value is None else f"a value of type {type(value).__name__}"
