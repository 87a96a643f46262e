"""Hands a worker an object that has no name: a module, a lambda or a partial."""

import inspect
import os
import re
from collections import Counter
from pathlib import Path

import cloudpickle

from accuracy_bot.records.errors import InputError

# This process writes it, in a private folder, for its own workers.
PICKLE = "given.pickle"
_FACTORY = f"""\
import pickle
from pathlib import Path


def make():
    model, inputs = pickle.loads(Path(__file__).with_name({PICKLE!r}).read_bytes())
    return model() if inputs is None else (model, inputs)
"""
_named: Counter[str] = Counter()


def handed_over(model: object, inputs: object, folder: Path) -> tuple[str, str]:
    """A name for its case that the next run will give it too, and a factory that returns it."""
    if not callable(model) or (inputs is None and hasattr(model, "forward")):
        raise InputError(
            "check() takes a model's name, a factory, or a module or function with `inputs=`."
        )
    parts = getattr(model, "modules", lambda: [model])()
    marks = ("_compiled_call_impl", "_orig_mod", "_torchdynamo_orig_callable")
    if any(getattr(each, mark, None) is not None for each in parts for mark in marks):
        raise InputError(
            "check() cannot send a compile to a worker with its options. Compile it inside a "
            "factory, as in check(lambda: (torch.compile(model), inputs))."
        )
    try:
        (folder / PICKLE).write_bytes(cloudpickle.dumps((model, inputs)))
    except Exception as error:
        raise InputError(
            f"check() cannot send this to a worker ({type(error).__name__}: {error}). Write "
            "`def make(): return model, inputs` at the top level of a file, and pass `make`."
        ) from None
    (folder / "given.py").write_text(_FACTORY, encoding="utf-8")
    return _name_for(model), f"{folder / 'given.py'}:make"


def _name_for(model: object) -> str:
    """After the test or function that asks, and counted if it asks again."""
    frames = inspect.stack(0)
    caller = next(each for each in frames if Path(__file__).parents[1] not in Path(each[1]).parents)
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0].replace(".py::", ".")
    place = test or f"{Path(caller.filename).stem}.{caller.function}"
    kind = getattr(model, "__name__", type(model).__name__)
    place, kind = (re.sub(r"[^\w.]+", "_", each).strip("_.")[-200:] for each in (place, kind))
    name = f"{place.replace('.py', '_py')}:{kind.replace('.', '_') or 'model'}"
    _named[name] += 1
    return name if _named[name] == 1 else f"{name}_{_named[name]}"
