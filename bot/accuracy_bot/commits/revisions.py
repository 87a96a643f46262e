"""What the user's git history holds."""

import os
from pathlib import Path

from accuracy_bot.commits.search import MAX_COMMITS
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.git import (
    GitFailed,
    how_to_find,
    is_shallow,
    local_git,
    run_git,
    what_to_fetch,
)


class History:
    def __init__(self) -> None:
        if not (root := local_git("rev-parse", "--show-toplevel")):
            raise InputError(f"{Path.cwd()}: is not in a git repository. Run this in your clone.")
        self.root = Path(root).resolve()

    def commit(self, option: str, revision: str) -> str:
        if not (found := self._find(revision)):
            fix = how_to_find(revision, self.root) or "Check the name, or fetch it."
            raise InputError(f"{option} {revision[:200]}: git knows no such commit. {fix}")
        return found

    def merge_base(self, branch: str) -> str:
        """With the branch here or on origin, whichever leaves less to the working tree."""
        tips = list(filter(None, map(self._find, (f"origin/{branch}", branch))))
        if not (base := tips and self._ask("merge-base", "HEAD", *tips)):
            fix = (
                what_to_fetch(self.root) or "Name the commit to compare with, as in --base HEAD~1."
            )
            raise InputError(f"HEAD has no merge base with {branch}. {fix}")
        return base

    def between(self, good: str, bad: str) -> dict[str, list[str]]:
        """The commits after `good` up to `bad`, each after its parents."""
        if good == bad or self.fork_point(good, bad) != good:
            fix = self._if_shallow() or "Give an older commit of the same line as --good."
            raise InputError(f"--good {good[:12]} does not come before --bad {bad[:12]}. {fix}")
        most = f"--max-count={MAX_COMMITS + 1}"
        listed = self.git("rev-list", "--topo-order", "--parents", most, f"{good}..{bad}")
        rows = [line.split() for line in reversed(listed.splitlines())]
        if len(rows) > MAX_COMMITS:
            raise InputError(f"Over {MAX_COMMITS:,} commits lie between. Give a later --good.")
        if not all(row[1:] for row in rows) and (fix := self._if_shallow()):
            raise InputError(f"Some commits after --good {good[:12]} are missing. {fix}")
        return {commit: parents for commit, *parents in rows}

    def fork_point(self, one: str, other: str) -> str:
        """Empty if they share no history."""
        return self._ask("merge-base", one, other)

    def changed(self, *commits: str) -> set[str]:
        """The files that differ between two commits, or between one and the working tree."""
        listed = self.git(
            "diff-index" if len(commits) == 1 else "diff-tree", "-r", "-z", "--name-only", *commits
        )
        return set(filter(None, listed.split("\0")))

    def is_checked_out(self, commit: str) -> bool:
        """Whether the working tree is that commit and nothing more."""
        is_clean = not self.git("--no-optional-locks", "status", "--porcelain")
        return is_clean and commit == self._find("HEAD")

    def title(self, commit: str) -> str:
        return self._ask("log", "-1", "--no-show-signature", "--format=%h %s", commit)

    def git(self, *arguments: str, folder: Path | None = None) -> str:
        # The user's hooks are for the user's own checkouts.
        quiet = ("-c", f"core.hooksPath={os.devnull}")
        try:
            return os.fsdecode(run_git(*quiet, *arguments, folder=folder or self.root)).strip()
        except GitFailed as error:
            raise InputError(f"git {arguments[0]}: {error}") from None

    def _ask(self, *arguments: str) -> str:
        return local_git(*arguments, folder=self.root)

    def _find(self, revision: str) -> str:
        return self._ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def _if_shallow(self) -> str:
        return what_to_fetch(self.root) if is_shallow(self.root) else ""
