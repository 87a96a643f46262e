"""Another commit, checked out and built where it touches nothing of the user's."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from accuracy_bot.commits.origins import INSTALLED, check_commit, python_path
from accuracy_bot.commits.revisions import History
from accuracy_bot.records.errors import InputError
from accuracy_bot.runner.children import child, kill_group
from accuracy_bot.runner.logs import tail

_SITES = """
import json, site
own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps(own + site.getsitepackages()))
"""
# Git sets these for a hook. They would turn every command in a worktree on the user's checkout.
_USERS_CHECKOUT = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")


class Worktree:
    """One folder serves every commit in turn, so that builds are incremental."""

    def __init__(self, history: History, scratch: Path, python: str, build: str | None) -> None:
        self._history, self._scratch, self._build = history, scratch, build
        self.root = scratch / "tree" / history.root.name
        self.python = _layer_over(python, scratch / "venv") if build else python
        self.import_paths = [str(self.counterpart(each)) for each in python_path()]

    def counterpart(self, path: Path) -> Path:
        """Where a path of the user's checkout lies here. Any other stays where it is."""
        path, theirs = path.resolve(), self._history.root
        is_theirs = path.is_relative_to(theirs) and not set(INSTALLED) & set(path.parts)
        return self.root / path.relative_to(theirs) if is_theirs else path

    def switch_to(self, commit: str) -> None:
        if self.root.exists():
            self._history.git("checkout", "--force", "--detach", commit, folder=self.root)
        else:
            self._history.git("worktree", "add", "--detach", str(self.root), commit)
        if self._build:
            self._run_build(self._build)

    def borrow(self, file: Path) -> bool:
        """Copy a file of the working tree that the commit lacks, such as a new factory."""
        if is_lacking := not (own := self.counterpart(file)).exists():
            own.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, own)
        return is_lacking

    def check_ran_own_code(self, loaded: Iterable[str], changed: set[str]) -> None:
        """`changed` are the repository's files whose difference is what is being measured."""
        foreign = [path for path in map(Path, loaded) if not path.is_relative_to(self._scratch)]
        check_commit(foreign, self._history.root, changed, self.python)

    def _run_build(self, command: str) -> None:
        log, programs = self._scratch / "build.log", Path(self.python).parent
        env = os.environ | {
            "VIRTUAL_ENV": str(programs.parent),
            "PATH": os.pathsep.join([str(programs), *os.get_exec_path()]),
            "PYTHONPATH": os.pathsep.join(self.import_paths),
        }

        def start() -> subprocess.Popen[bytes]:
            with log.open("wb") as output:
                return subprocess.Popen(
                    command,
                    shell=True,
                    cwd=self.root,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )

        with child(start, kill_group) as process:
            code = process.wait()
            kill_group(process)
        if code:
            ending = f"It ended with:\n{end}" if (end := tail(log, 1000)) else "It printed nothing."
            raise InputError(
                f"the config's `build` exited with {code}. Fix it, or choose another commit. "
                + ending
            )


@contextlib.contextmanager
def open_worktree(history: History, python: str, build: str | None) -> Iterator[Worktree]:
    with tempfile.TemporaryDirectory(prefix="accuracy-bot-", ignore_cleanup_errors=True) as scratch:
        worktree = Worktree(history, Path(scratch).resolve(), python, build)
        hidden = {name: os.environ.pop(name) for name in _USERS_CHECKOUT if name in os.environ}
        try:
            yield worktree
        finally:
            # Twice, since a checkout that was interrupted is still locked.
            with contextlib.suppress(InputError):
                history.git("worktree", "remove", "--force", "--force", str(worktree.root))
            os.environ.update(hidden)


def _layer_over(python: str, folder: Path) -> str:
    """A Python that sees all of this one's packages, and takes what a build installs."""
    layered = folder / "bin" / "python"
    sites = json.loads(_output(python, "-c", _SITES).splitlines()[-1])
    _output(python, "-m", "venv", "--without-pip", str(folder))
    (own_site,) = folder.glob("lib/*/site-packages")
    # These files are read in the order of their names, and the build's own must come first.
    lines = (f"import site; site.addsitedir({each!r})\n" for each in sites)
    (own_site / "zzzz_underlying.pth").write_text("".join(lines), encoding="utf-8")
    for name in ("pip", "pip3"):
        script = layered.with_name(name)
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(layered))} -m pip "$@"\n', "utf-8")
        script.chmod(0o755)
    return str(layered)


def _output(python: str, *arguments: str) -> str:
    try:
        return subprocess.run(
            [python, *arguments], capture_output=True, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        raise InputError(
            f"{python}: cannot make a virtual environment for `build`. Give a Python with venv."
        ) from None
