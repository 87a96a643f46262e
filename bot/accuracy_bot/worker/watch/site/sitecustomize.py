"""Every Python of a watched command runs this first. It loads nothing until Dynamo compiles."""

from __future__ import annotations

import importlib
import importlib.util
import os.path
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)  # noqa: PTH120
# The program may have another release of ours under the usual name.
PACKAGE = "_accuracy_bot_watching"
WATCHED = "torch._dynamo.output_graph"


def watcher() -> Any:
    if PACKAGE not in sys.modules:
        file = os.path.normpath(f"{HERE}/../../../__init__.py")
        spec = importlib.util.spec_from_file_location(PACKAGE, file)
        assert spec and spec.loader
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
    return importlib.import_module(f"{PACKAGE}.worker.watch.watcher").WATCHER


def patch(module: Any) -> None:
    original = getattr(getattr(module, "OutputGraph", None), "call_user_compiler", None)

    def call_user_compiler(*arguments: Any) -> Any:
        assert original
        try:
            compile_watched = watcher().compile
        except Exception:
            # With no news from it, the run counts as having compiled nothing.
            return original(*arguments)
        return compile_watched(original, *arguments)

    if original and original.__code__.co_filename != __file__:
        module.OutputGraph.call_user_compiler = call_user_compiler


class AfterImport:
    def find_spec(self, name: str, *_: Any) -> Any:
        if name != WATCHED:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        run = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            run(module)
            patch(module)

        spec.loader.exec_module = exec_module
        return spec


if WATCHED in sys.modules:
    patch(sys.modules[WATCHED])
else:
    sys.meta_path.insert(0, AfterImport())

if __name__ == "sitecustomize":
    sys.path[:] = [each for each in sys.path if each != HERE]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)
