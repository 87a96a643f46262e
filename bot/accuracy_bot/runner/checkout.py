"""The user's repository: its commit, and the Python files that a run names."""

import ast
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.git import local_git
from accuracy_bot.wire.sources import function_of


@dataclass(frozen=True)
class Checkout:
    root: Path
    commit: str | None
    # Where a relative path may start from, in order.
    bases: tuple[Path, ...]
    # The factory that each of these names stands for.
    aliases: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def here(cls, config_path: Path | None = None) -> "Checkout":
        root = Path(local_git("rev-parse", "--show-toplevel") or Path.cwd()).resolve()
        beside_config = [config_path.resolve().parent] if config_path else []
        return cls(root, local_git("rev-parse", "HEAD") or None, (root, Path.cwd(), *beside_config))

    def recorded_name(self, typed: str) -> str:
        """A path from the command line, relative to the repository if it is inside."""
        path = Path(typed).resolve() if Path(typed).is_file() else self.find(typed)
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def find(self, name: str) -> Path:
        for base in self.bases:
            if (base / name).is_file():
                return (base / name).resolve()
        folder = Path(name).parent
        neighbours = [str(folder / each.name) for each in (self.root / folder).glob("*.py")]
        raise InputError(f"{name}: no such file. {did_you_mean(name, neighbours)}")

    def locate(self, model: str) -> str:
        """The name by which a worker can build the model from any folder."""
        model = self.aliases.get(model, model)
        return self.find_factory(model) if function_of(model) else model

    def find_factory(self, model: str) -> str:
        """The factory's name with an absolute path, once it is known to exist."""
        file, function = function_of(model) or (model, "")
        path = self.find(file)
        try:
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (SyntaxError, ValueError, OSError, RecursionError):
            # The user's Python may be newer than ours. If not, the case will show the error.
            return f"{path}:{function}"
        functions = [node.name for node in nodes if isinstance(node, ast.FunctionDef)]
        others = {node.id for node in nodes if isinstance(node, ast.Name)}
        others |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
        is_dynamic = others & {"*", "globals", "setattr"} or "__getattr__" in functions
        if function not in functions and function not in others and not is_dynamic:
            raise InputError(
                f"{file}: has no function {function!r}. {did_you_mean(function, functions)}"
            )
        return f"{path}:{function}"


def find_config() -> Path | None:
    in_checkout = (Path(CONFIG_PATH), Checkout.here().root / CONFIG_PATH)
    return next(filter(os.path.isfile, in_checkout), None)
