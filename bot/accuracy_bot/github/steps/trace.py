"""The `trace` step: whether a pull request's results call for measuring other commits."""

from accuracy_bot.github.client.job import Job, Plan, Sought
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.evidence.base import find_base
from accuracy_bot.github.evidence.config_file import read_config
from accuracy_bot.github.evidence.measured import Evidence
from accuracy_bot.github.evidence.readings import read_own_run
from accuracy_bot.github.planning import announce, given_plan
from accuracy_bot.github.search import measurable
from accuracy_bot.records.errors import InputError


def trace(job: Job) -> None:
    planned = given_plan(job, "trace")
    if planned.diagnose:
        return
    if sought := planned.sought or _at_merge_base(job, planned):
        announce(job, planned.model_copy(update={"sought": sought}), sought.turns)


def _at_merge_base(job: Job, planned: Plan) -> Sought | None:
    pull = job.repository.pull(job.event.issue.number) if job.event.issue else job.event.pull
    if pull is None:
        raise InputError("The `trace` step needs a pull_request, merge_group or comment event.")
    results = read_own_run(job, planned.commit).results
    # Another tool's results could not be compared with what we would measure.
    if pull.head.sha != planned.commit or results.scope == "import":
        return None
    base = find_base(job, pull, Evidence(results, []))
    comparison = base.judge(results, read_config(job), read_config(job, planned.commit))
    if base.commit is None or base.commit == planned.commit:
        return None
    cases = measurable(job, base.doubtful(comparison), base.commit)
    if cases and _changes_this_workflow(job, pull, base.commit):
        job.summarise("The merge base is not measured, since this workflow differs from its own.")
        return None
    return Sought(cases=cases, good=base.commit) if cases else None


def _changes_this_workflow(job: Job, pull: Pull, base: str) -> bool:
    """A new image or new arguments would break the merge base too, and so excuse themselves."""
    path, read = f".github/workflows/{job.inputs.workflow}", job.repository.read
    return not job.event.issue and read(path, pull.head.sha) != read(path, base)
