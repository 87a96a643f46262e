"""Whether the files that workers loaded came from the code that was to be measured."""

import json
import os
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path

from accuracy_bot.records.errors import BotError
from accuracy_bot.runner.server import WORKER

INSTALLED = ("site-packages", "dist-packages")


class SameCode(BotError):
    """No commit can be measured, since the workers do not run its code."""


def python_path() -> list[Path]:
    return [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]


def check_commit(loaded: Iterable[Path], root: Path, changed: set[str], python: str) -> None:
    """`loaded` leaves out the commit's own files, and `changed` must be among those."""
    code, endings = list(_code(loaded, root)), _endings(changed)
    built = {file for site in {site for _, site in code if site} for file in _built(site, root)}
    # A conda environment in the checkout has its standard library there too.
    libraries = Path(python).resolve().parent.parent / "lib"
    for path, site in code:
        real = path.resolve()
        if site and (path in built or path.relative_to(site).as_posix() in endings):
            where = "an installed copy"
        elif not site and real.is_relative_to(root) and not real.is_relative_to(libraries):
            where = "the working tree, as an editable install does"
        else:
            continue
        raise SameCode(
            f"Another commit would import {path} from {where}, and so be compared with itself. "
            "Set `build` in the config to a command that installs it, such as `pip install .`."
        )


def check_working_tree(loaded: Iterable[Path], root: Path, changed: set[str]) -> None:
    endings = _endings(changed)
    for path, site in _code(loaded, root):
        names = endings.get(path.relative_to(site).as_posix(), ()) if site else ()
        sources = [root / name for name in names if (root / name).is_file()]
        if sources and path.read_bytes() not in map(Path.read_bytes, sources):
            raise SameCode(
                f"The working tree's run imported {path}, which differs from {sources[0]}, so "
                "your change was not measured. Install your code again."
            )


def _code(loaded: Iterable[Path], root: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each module or library, with the folder of packages that it is installed in."""
    # Where `pip install --target` puts a copy.
    targets = {form for each in python_path() for form in (each.absolute(), each.resolve())}
    for path in sorted(loaded):
        if path.suffix in (".py", ".so") and not path.is_relative_to(WORKER.parent.parent):
            others = () if path.resolve().is_relative_to(root) else targets
            sites = (up for up in path.parents if up.name in INSTALLED or up in others)
            yield path, next(sites, None)


def _built(site: Path, root: Path) -> Iterator[Path]:
    """The files that pip or uv installed there from this checkout, compiled ones too."""
    for package in distributions(path=[str(site)]):
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        is_ours = f"{origin.get('url')}/".startswith(f"{root.as_uri()}/")
        # An editable install's own files only point at the sources.
        if is_ours and "dir_info" in origin and not origin["dir_info"].get("editable"):
            yield from (site / file for file in package.files or ())


def _endings(files: Iterable[str]) -> dict[str, list[str]]:
    """The paths that these could have once installed: `src/a/b.py` may become `a/b.py`."""
    found: dict[str, list[str]] = {}
    for file in sorted(files):
        parts = file.split("/")
        endings = {"/".join(parts[start:]) for start in range(len(parts) - 1)}
        for ending in endings | {file.removeprefix("src/")}:
            found.setdefault(ending, []).append(file)
    return found
