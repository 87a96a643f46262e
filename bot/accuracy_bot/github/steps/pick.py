"""The `pick` step: the commit that a search measures next."""

from accuracy_bot.github.client.artifacts import probe_name
from accuracy_bot.github.client.job import Job, Plan
from accuracy_bot.github.planning import announce, given_plan, leave_note
from accuracy_bot.github.search import next_commit
from accuracy_bot.records.errors import InputError


def pick(job: Job) -> None:
    planned, target = given_plan(job, "pick"), job.inputs.target
    if planned.sought is None:
        raise InputError("The `pick` step needs the `plan` output of `trace` or of `baseline`.")
    cases = [case for case in planned.sought.cases if target in (None, case.target)]
    sought = planned.sought.model_copy(update={"cases": cases})
    commit = next_commit(job, planned, sought) if cases else None
    if commit is None:
        job.summarise("Nothing is left to measure.")
        return
    leave_note(job, probe_name("picked", commit, target, job.attempt), f"Picked {commit}")
    probe = Plan(
        commit=commit,
        # Of its own, so that no kernel of the code in doubt can stand in for this commit's.
        cache_scope=f"{planned.cache_scope}-at-{commit[:12]}",
        models=sought.models,
        profiles=sought.profiles,
        store=planned.store,
        lineage=planned.lineage,
        is_probe=True,
    )
    announce(job, probe, 1)
