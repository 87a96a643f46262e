"""Which recorded commits a commit descends from."""

from bot.github.job import Job
from bot.github.store import Entry


def recorded_ancestors(job: Job, commit: str, branch: str) -> list[Entry]:
    """Nearest first: those recorded for a release branch, then main's from before it began."""
    own = job.repository.lineage(commit, job.store.entries(branch)) if branch else []
    known = {entry.commit for entry in own}
    mains = job.repository.lineage(commit, job.store.entries())
    return own + [entry for entry in mains if entry.commit not in known]
