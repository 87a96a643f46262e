"""Apply the suggested overrides to a pull request."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from accuracy_bot.bump.config_edit import add_overrides
from accuracy_bot.bump.overrides import overrides_for
from accuracy_bot.github.client.job import DEFAULT_AUTHOR, Job
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.evidence.review import Review
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.server_errors import ApiError
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.reproduce import overrides_snippet

MAX_PATCH_BYTES = 40_000
_GHSTACK_BRANCH = re.compile(r"gh/[^/]+/\d+/head")


@dataclass(frozen=True)
class Bump:
    # The change, as a diff that `git apply` takes.
    patch: str
    commit: str = ""
    needs_approval: bool = False
    # Why there is no commit.
    obstacle: str = ""
    # The new overrides alone, where there is no patch either.
    snippet: str = ""


def bump(job: Job, pull: Pull, judged: Review, models: Sequence[str], login: str) -> Bump:
    if problems := judged.context.problems:
        raise InputError(f"No bump while results may be missing. {problems[0]}")
    case_results = judged.comparison.cases
    overrides = [each for model in models for each in overrides_for(model, case_results)]
    subject = one_line(f"Loosen the accuracy limits of {', '.join(models)}", 72)
    message = f"{subject}\n\nRequested by {login}, on the results of {pull.head.sha}."
    return propose_overrides(job, pull, judged, overrides, message)


def propose_overrides(
    job: Job, pull: Pull, judged: Review, overrides: Sequence[dict[str, Any]], message: str
) -> Bump:
    """Commit them to the pull request's config, or say why not and give the change."""
    original = judged.head_config.content
    try:
        edited = add_overrides(original, overrides)
    except InputError as error:
        return Bump("", obstacle=str(error), snippet=overrides_snippet(overrides))
    proposed = Bump(_diff(original, edited))
    if len(proposed.patch.encode()) > MAX_PATCH_BYTES:
        raise InputError("That change is too large to show. Name fewer models.")
    if pull.is_fork:
        return replace(proposed, obstacle="The bot cannot push to a fork.")
    if _GHSTACK_BRANCH.fullmatch(pull.head.ref):
        obstacle = "ghstack would drop a commit made here, so the change must go into your own."
        return replace(proposed, obstacle=obstacle)
    if pull.head.ref == job.repository.default_branch:
        return replace(proposed, obstacle="The bot does not push to the default branch.")
    try:
        commit = job.repository.commit_file(pull.head.sha, CONFIG_PATH, edited, message)
        job.repository.advance(pull.head.ref, commit)
    except ApiError as error:
        if error.status not in (403, 409, 422):
            raise
        return replace(proposed, obstacle=f"The branch has moved, or refuses the push. {error}")
    job.statuses.set(commit, "pending", "Waiting for the new limits to be measured")
    return replace(proposed, commit=commit[:7], needs_approval=job.inputs.author == DEFAULT_AUTHOR)


def _diff(original: bytes | None, edited: bytes) -> str:
    before, after = (
        [line.decode(errors="replace") for line in content.splitlines(keepends=True)]
        for content in (original or b"", edited)
    )
    source = "/dev/null" if original is None else f"a/{CONFIG_PATH}"
    lines = difflib.unified_diff(before, after, source, f"b/{CONFIG_PATH}")
    ended = (n if n.endswith("\n") else f"{n}\n\\ No newline at end of file\n" for n in lines)
    patch = "".join(ended)
    # A code block drops blank lines at its end, and a hunk needs them. git ignores this last line.
    return patch if patch.splitlines()[-1].strip() else f"{patch}(end of patch)\n"
