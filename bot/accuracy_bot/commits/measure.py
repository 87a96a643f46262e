"""Measures any commit on this machine, with the cases that the working tree names."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from accuracy_bot.commits.revisions import History
from accuracy_bot.commits.worktree import Worktree, open_worktree
from accuracy_bot.records.config import Config, load_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results
from accuracy_bot.runner.checkout import Checkout
from accuracy_bot.runner.plan import select
from accuracy_bot.runner.request import Request
from accuracy_bot.suite.run import Progress, run_suite
from accuracy_bot.wire.sources import function_of


class Commits:
    def __init__(
        self, request: Request, worktree: Worktree, changed: set[str], progress: Progress
    ) -> None:
        self._worktree, self._changed, self._progress = worktree, changed, progress
        self._checkout = Checkout.here(request.config_path)
        selection = select(request, self._checkout)
        # Every name and path as it can be used from another folder.
        self._request = replace(
            request,
            models=selection.models,
            profiles=list(selection.profiles),
            forced=selection.forced,
            config_path=request.config_path and worktree.counterpart(request.config_path),
            python=worktree.python,
            cache_dir=request.cache_dir.resolve(),
            import_paths=worktree.import_paths,
        )
        self._commit: str | None = None
        self._borrowed: set[str] = set()

    def measure(self, commit: str, out: Path, profile: str | None = None) -> Results:
        """Raises InputError if this commit does not build, or cannot be measured."""
        if commit != self._commit:
            self._commit = None
            self._worktree.switch_to(commit)
            self._commit = commit
        request = replace(self._request, commit=commit, config=self._config())
        request = replace(request, profiles=[profile] if profile else request.profiles)
        self._borrow_files(request)
        loaded: set[str] = set()
        out, here = out.resolve(), self._worktree.counterpart(Path.cwd())
        with _inside(here if here.is_dir() else self._worktree.root):
            checkout = Checkout.here(request.config_path)
            if not (models := [each for each in request.models if _exists(each, checkout)]):
                return Results(commit=commit)
            results = run_suite(replace(request, models=models), out, self._progress, False, loaded)
        self._worktree.check_ran_own_code(loaded, self._changed)
        return results

    def _config(self) -> Config:
        """The commit's own settings, since a change to them is a change too."""
        config, path = self._request.config, self._request.config_path
        if path is None or not path.is_file():
            return config
        own = load_config(path)
        profiles = {name: own.profiles.get(name, each) for name, each in config.profiles.items()}
        commands = {name: own.commands.get(name, each) for name, each in config.commands.items()}
        return config.model_copy(
            update={"profiles": profiles, "overrides": own.overrides, "commands": commands}
        )

    def _borrow_files(self, request: Request) -> None:
        layers = (*request.config.profiles.values(), *request.config.overrides, request.forced)
        names = {named[0] for model in request.models if (named := function_of(model))}
        for name in sorted(names | {each.setup for each in layers if each.setup}):
            with contextlib.suppress(InputError):
                if self._worktree.borrow(self._checkout.find(name)) and name not in self._borrowed:
                    self._borrowed.add(name)
                    self._progress.say(f"This commit has no {name}, so the working tree's is used.")


@contextlib.contextmanager
def open_commits(
    request: Request, history: History, changed: set[str], progress: Progress
) -> Iterator[Commits]:
    """`changed` are the files that must come from each commit itself."""
    python = os.path.abspath(shutil.which(request.python) or request.python)  # noqa: PTH100
    with open_worktree(history, python, request.config.build) as worktree:
        yield Commits(request, worktree, changed, progress)


def _exists(model: str, checkout: Checkout) -> bool:
    try:
        checkout.locate(model)
    except InputError:
        return False
    return True


@contextlib.contextmanager
def _inside(folder: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)
