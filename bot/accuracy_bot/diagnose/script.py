"""Assembles the standalone script from the worker's own files, so the two cannot differ."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path

from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.recipe import recipe_for
from accuracy_bot.runner.server import WORKER
from accuracy_bot.wire import codec
from accuracy_bot.wire.jobs import Reproduce, Symptom
from accuracy_bot.wire.sources import source_of
from accuracy_bot.wire.switches import PROCESS_ENVIRONMENT

_ROOT = WORKER.parent.parent
_SCRIPT = """\
'''Reproduces an accuracy failure with torch alone. Run it from the repository's root.

It prints what differs, and exits with 1 while the failure is there. JOB says what to run, and
FILES is the code that measured the failure, starting from worker/reproduce.py.
'''

import importlib
import os
import sys
import tempfile
from pathlib import Path

JOB = {job}


def main():
    os.environ.update({environment})
    with tempfile.TemporaryDirectory() as folder:
        for name, source in FILES.items():
            path = Path(folder, "accuracy_check", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source, encoding="utf-8")
        sys.path.append(folder)
        return importlib.import_module("accuracy_check.worker.reproduce").main(JOB)


FILES = {{}}
{files}

if __name__ == "__main__":
    sys.exit(main())
"""


def standalone_script(task: Task, symptom: Symptom) -> str:
    recipe = recipe_for(task, task.case.device or "cpu")
    job = Reproduce(recipe, symptom)
    # The source and the path are imported by name, so no import statement leads to them.
    needed = [
        WORKER.with_name("reproduce.py"),
        WORKER.parent / "sources" / f"{source_of(recipe.model).name}.py",
        WORKER.parent / "paths" / f"{recipe.via}.py",
    ]
    for file in needed:
        needed += [each for each in dict.fromkeys(_imported_by(file)) if each not in needed]
    files = (
        f'\nFILES["{file.relative_to(_ROOT).as_posix()}"] = {_quoted(file.read_text("utf-8"))}'
        for file in needed
    )
    return _SCRIPT.format(
        job=_quoted(json.dumps(codec.to_plain(job), indent=2)),
        environment=PROCESS_ENVIRONMENT,
        files="\n".join(files),
    )


def _imported_by(file: Path) -> Iterator[Path]:
    yield file.with_name("__init__.py")
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for path in (target, *(target / alias.name for alias in node.names)):
                yield from filter(Path.is_file, [path.with_suffix(".py"), path / "__init__.py"])


def _quoted(text: str) -> str:
    """A string literal that keeps its line breaks."""
    return "'''" + text.replace("\\", "\\\\").replace("'", "\\'") + "'''"
