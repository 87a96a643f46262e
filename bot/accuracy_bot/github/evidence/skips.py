"""When a pull request takes no GPU.

The plan asks this to skip the work. The report asks again for itself, since a pull request
controls the job that plans.
"""

from dataclasses import dataclass

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.objects import Pull, QueueEntry
from accuracy_bot.github.client.statuses import State
from accuracy_bot.github.evidence.config_file import read_config
from accuracy_bot.init import SETUP_PATH
from accuracy_bot.records.config import CONFIG_PATH, When
from accuracy_bot.records.patterns import matches


@dataclass(frozen=True)
class Skip:
    # Success if there is nothing to measure, and pending if the measurement waits.
    state: State
    reason: str


def why_skipped(job: Job, pull: Pull, when: When) -> Skip | None:
    if when == When():
        return None
    base, head = pull.base_revision, pull.head.sha
    # A queue that does not wait for us may have merged the commit by now.
    if isinstance(pull, QueueEntry) and job.repository.merge_base(base, head) == head:
        base = pull.base.sha
    # A change whose files are unknown, or that has none, could be to anything.
    files = job.repository.changed_files(base, head) or []
    own = [CONFIG_PATH, SETUP_PATH.rpartition("/")[0], f".github/workflows/{job.inputs.workflow}"]
    if any(matches(own, path) for path in files):
        return None
    if files and not any(map(when.covers, files)):
        return Skip("success", "Skipped: no changed file is among the paths to measure")
    # Nothing can lift a wait in a merge queue.
    if isinstance(pull, QueueEntry):
        return None
    if pull.draft and not when.drafts:
        return Skip("pending", "Waiting until this draft is ready for review")
    if when.labels and not any(_is_listed(label.name, when) for label in pull.labels):
        return Skip("pending", f"Waiting for the label {' or '.join(when.labels)}")
    return None


def why_idle(job: Job, pull: Pull) -> str | None:
    """Why this event starts no measurement."""
    if pull.state != "open":
        return "This pull request is closed"
    when = read_config(job).or_default.when
    if skip := why_skipped(job, pull, when):
        return skip.reason
    before = _before_event(job, pull, when)
    if before and not why_skipped(job, before, when):
        return "This event changes nothing that is measured"
    return None


def why_too_old(job: Job, pull: Pull) -> str | None:
    """The workflow comes from the merge with the base, and the files that it uses from the head."""
    head, base = pull.head.sha, pull.base_revision
    for path in (CONFIG_PATH, SETUP_PATH):
        if lacks(job, path, head, base):
            start = job.repository.merge_base(base, head)
            # Otherwise the pull request removes it, and may have changed the workflow to match.
            if not (start and job.repository.has(path, start)):
                return f"This branch has no {path}. Merge or rebase onto {pull.base.ref}."
    return None


def lacks(job: Job, path: str, commit: str, base: str) -> bool:
    """Whether a commit is without a file that the base has."""
    return not job.repository.has(path, commit) and job.repository.has(path, base)


def _before_event(job: Job, pull: Pull, when: When) -> Pull | None:
    """The pull request as it was, if the event brings no new commit."""
    event = job.event
    match event.action:
        case "labeled" if event.label and _is_listed(event.label.name, when):
            # With no label at all, since two that are added at once are both in each event.
            return pull.model_copy(update={"labels": ()})
        case "ready_for_review":
            return pull.model_copy(update={"draft": True})
        case "edited" if event.changes.base:
            # By its commit, since the branch is often deleted by now.
            base = pull.base.model_copy(update={"ref": event.changes.base.sha.value})
            return pull.model_copy(update={"base": base})
        case "labeled" | "edited":
            return pull
    return None


def _is_listed(label: str, when: When) -> bool:
    return label.casefold() in map(str.casefold, when.labels)
