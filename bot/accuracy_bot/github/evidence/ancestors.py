"""Which recorded commits a commit descends from."""

from itertools import takewhile

from accuracy_bot.github.client.job import Job
from accuracy_bot.store.store import Entry


def recorded_ancestors(job: Job, commit: str, branch: str) -> list[Entry]:
    """Nearest first: those recorded for a release branch, then main's from before it began."""
    repository, store = job.repository, job.store
    mains = store.entries()
    own = repository.lineage(commit, store.entries(branch)) if branch else []
    if not own:
        # In a stack of pull requests, the base only descends from a release branch.
        on_main = {entry.commit for entry in mains}
        nearby = repository.nearby(commit, store.entries(None))
        own = list(takewhile(lambda entry: entry.commit not in on_main, nearby))
    known = {entry.commit for entry in own}
    return own + [entry for entry in repository.lineage(commit, mains) if entry.commit not in known]
