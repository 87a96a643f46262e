"""Measuring other commits than the run's own.

A workflow cannot loop, so a search is a matrix whose jobs run one at a time. Each replays the
search from the run's artifacts, and builds the commit that it calls for next.
"""

from collections.abc import Iterable, Sequence

from accuracy_bot.commits.trail import Obstacle, Range, Trail, follow
from accuracy_bot.github.client.artifacts import read_probes
from accuracy_bot.github.client.job import MAX_SOUGHT, Job, Plan, Sought
from accuracy_bot.github.client.objects import Commit
from accuracy_bot.github.evidence.config_file import read_config
from accuracy_bot.github.evidence.readings import Reading, read_own_run
from accuracy_bot.records.config import WATCHED
from accuracy_bot.records.results import Results, merge
from accuracy_bot.records.settings import Case
from accuracy_bot.records.validation import Record


class Origin(Record):
    """Where a case went wrong."""

    last_good: str
    first_bad: str
    suspects: int = 1
    obstacle: Obstacle | None = None
    """Why `first_bad` is only the end of a range."""
    subject: str = ""
    pull: int | None = None


def measurable(job: Job, cases: Iterable[Case], commit: str) -> list[Case]:
    """Those in a commit's own suite. So no name from an artifact reaches a command line."""
    if not (cases := list(cases)):
        return []
    config = read_config(job, commit).or_default
    models, profiles = set(config.names), [*config.suite_profiles(), WATCHED]
    return [case for case in cases if case.model in models and case.profile in profiles][
        :MAX_SOUGHT
    ]


def seek(job: Job, cases: list[Case], good: str, commits: Sequence[Commit]) -> Sought:
    turns = min(job.inputs.budget, len(commits) + 1)
    return Sought(cases=cases, good=good, bad=commits[-1].sha, turns=turns)


def next_commit(job: Job, planned: Plan, sought: Sought) -> str | None:
    if sought.bad is None:
        return sought.good
    reading = read_own_run(job, planned.commit)
    commits = job.repository.commits_between(sought.good, sought.bad)
    # Running a job again gives a commit that did not build another chance.
    trails = _trails(job, sought, commits, reading, job.attempt)
    return next((trail.wanted for trail in trails.values() if trail.wanted), None)


def find_origins(job: Job, planned: Plan) -> dict[Case, Origin]:
    """What this run's search found. Empty if it never began."""
    sought, reading = planned.sought, read_own_run(job, planned.commit)
    if sought is None or sought.bad is None or not reading.probes:
        return {}
    commits = job.repository.commits_between(sought.good, sought.bad)
    subjects = {commit.sha: commit.subject for commit in commits}
    line = [sought.good, *subjects]
    return {
        case: Origin(
            last_good=line[line.index(trail.suspects[0]) - 1],
            first_bad=trail.suspects[-1],
            suspects=len(trail.suspects),
            obstacle=trail.obstacle,
            subject=subjects[trail.suspects[-1]],
        )
        for case, trail in _trails(job, sought, commits, reading).items()
    }


def _trails(
    job: Job, sought: Sought, commits: Sequence[Commit], reading: Reading, attempt: int = 0
) -> dict[Case, Trail]:
    """A commit that gave nothing before `attempt` counts as not tried."""
    if not commits:
        return {}
    line = [sought.good, *(commit.sha for commit in commits)]
    probes = [each for each in reading.probes if each.commit in line]
    results = {each: read_probes(job.api, probes, each) for each in {p.commit for p in probes}}
    if (own := reading.results.commit) in line and own:
        results[own] = merge([reading.results, results.get(own, Results())])
    has_case = {commit: {a.case for a in each.attempts} for commit, each in results.items()}

    def measured(case: Case) -> dict[str, Results]:
        tried = {p.commit for p in probes if p.is_on(case.target) and p.attempt >= attempt}
        return {c: each for c, each in results.items() if c in tried or case in has_case[c]}

    return {case: follow(case, Range.line(line), measured(case)) for case in sought.cases}
