"""Runs git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

TIMEOUT_SECONDS = 900


class GitFailed(Exception):
    """git could not be started, or gave no answer. The message is its own reason, on one line."""


def run_git(
    *arguments: str,
    folder: Path | None = None,
    given: bytes = b"",
    environment: Mapping[str, str] | None = None,
) -> bytes:
    """What git prints, with `given` as its standard input."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=given,
            env=environment,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
    except OSError as error:
        raise GitFailed(f"{error.strerror}. Install git 2.31 or newer.") from None
    except subprocess.TimeoutExpired:
        raise GitFailed(f"timed out after {TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        raise GitFailed(" ".join(done.stderr.decode(errors="replace").split())[-400:])
    return done.stdout


def default_branch(root: Path) -> str:
    remote = local_git("symbolic-ref", "--short", "refs/remotes/origin/HEAD", folder=root)
    names = local_git("branch", "--list", "--format=%(refname:short)", folder=root).split()
    local = "master" if "master" in names and "main" not in names else "main"
    return remote.removeprefix("origin/") or local


def is_shallow(folder: Path | None = None) -> bool:
    return local_git("rev-parse", "--is-shallow-repository", folder=folder) == "true"


def what_to_fetch(folder: Path | None = None) -> str:
    """Advice for a clone that lacks some of origin's history, and nothing for a whole one."""
    refspecs = local_git("config", "--get-all", "remote.origin.fetch", folder=folder)
    shallow, is_narrow = is_shallow(folder), bool(refspecs) and "refs/heads/*" not in refspecs
    if not (shallow or is_narrow):
        return ""
    commands = ["git remote set-branches origin '*'"] * is_narrow
    commands.append("git fetch --unshallow" if shallow else "git fetch origin")
    # Such a clone may not know which branch is the default.
    if refspecs and not local_git("symbolic-ref", "refs/remotes/origin/HEAD", folder=folder):
        commands.append("git remote set-head origin --auto")
    lacks = " and ".join(["is shallow"] * shallow + ["has only some branches"] * is_narrow)
    return f"This clone {lacks}: run `{' && '.join(commands)}`."


def how_to_find(revision: str, folder: Path | None = None) -> str:
    """Advice for a name that git does not know, if the clone explains that."""
    remote = f"origin/{revision}"
    if local_git("rev-parse", "--verify", f"refs/remotes/{remote}", folder=folder):
        return f"Write {remote}."
    return what_to_fetch(folder)


def local_git(*arguments: str, folder: Path | None = None) -> str:
    """What git prints in the user's checkout, or nothing if it cannot answer."""
    try:
        return os.fsdecode(run_git(*arguments, folder=folder)).strip()
    except GitFailed:
        return ""
