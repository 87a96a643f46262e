"""What a pull request is judged against: recorded baselines, and its own runs at the merge base."""

from dataclasses import dataclass, field, replace

from bot.flows.action.ancestors import recorded_ancestors
from bot.flows.action.evidence import Evidence
from bot.flows.action.policy import ConfigFile
from bot.flows.baseline import Baseline, pick_baseline, with_other_targets
from bot.github.artifacts import read_probes
from bot.github.job import Job
from bot.github.objects import Pull, QueueEntry
from bot.judge.compare import Comparison, compare
from bot.records.errors import InputError
from bot.records.results import Attempt, Policy, Results
from bot.records.settings import Case
from bot.report.wording import count


@dataclass(frozen=True)
class Base:
    # The merge base.
    commit: str | None = None
    recorded: Baseline | None = None
    results: Results | None = None
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def has_recorded(self, case: Case) -> bool:
        """Whether the store has a result for it from the merge base itself."""
        recorded = self.recorded
        if recorded is None or recorded.entry.commit != self.commit or case in recorded.borrowed:
            return False
        return any(each.case == case for each in recorded.results.attempts)

    def judge(self, results: Results, main: ConfigFile, head: ConfigFile) -> Comparison:
        # A pull request must not be able to switch off the gate that judges it.
        policy = main.or_default.model_dump(include=set(Policy.model_fields))
        config = None if head.error else head.or_default.model_copy(update=policy)
        history = self.recorded.history if self.recorded else ()
        return compare(results, self.results, config, history)


def find_base(job: Job, pull: Pull, evidence: Evidence) -> Base:
    commit = job.repository.merge_base(pull.base_revision, pull.head.sha)
    if commit is None:
        return Base()
    cases = evidence.results.by_case()
    try:
        lineage = recorded_ancestors(job, commit, pull.base.ref)
        if isinstance(pull, QueueEntry):
            # A queue that does not wait for us may have merged the commit by now.
            lineage = [entry for entry in lineage if entry.commit != pull.head.sha]
        targets = {case.target for case in cases}
        recorded = pick_baseline(job.store, lineage, targets)
        base = Base(commit, recorded, with_other_targets(job.store, lineage, targets, recorded))
    except InputError as error:
        return Base(commit, problems=[f"Main's baseline could not be read. {error}"])
    if not cases:
        return base
    probes = [each for each in evidence.probes if each.commit == commit]
    measured = [
        each
        for each in read_probes(job.api, probes, commit).attempts
        if each.case in cases and not base.has_recorded(each.case) and not each.weights_unavailable
        # A runner that keeps its state may still have had the pull request's build of torch.
        if each.environment.get("torch_commit") != pull.head.sha
    ]
    if measured:
        return _with_measured(base, measured, len(cases), pull.base.ref)
    notices = _notices(commit, recorded, evidence.results)
    if probes and not all(map(base.has_recorded, cases)):
        notices.append("An attempt to measure the merge base gave no usable results. See the logs.")
    return replace(base, notices=notices)


def _with_measured(base: Base, measured: list[Attempt], total: int, branch: str) -> Base:
    cases, older = {each.case for each in measured}, base.results or Results()
    attempts = [each for each in older.attempts if each.case not in cases] + measured
    notice = (
        f"The merge base with {branch}, {(base.commit or '')[:7]}, has no baseline for "
        f"{count(len(cases), 'case')}, so this pull request's run measured there too."
    )
    if base.recorded and len(cases) < total:
        notice += f" The rest is compared with the baseline of {base.recorded.entry.commit[:7]}."
    results = older.model_copy(update={"commit": base.commit, "attempts": attempts})
    return replace(base, results=results, notices=[notice])


def _notices(merge_base: str, baseline: Baseline | None, results: Results) -> list[str]:
    if baseline is None:
        return [
            f"Nothing is recorded for this hardware at or before the merge base {merge_base[:7]}. "
            "Run the baseline workflow, then merge or rebase onto a commit that it measured."
        ]
    notices, cases = [], results.by_case()
    if baseline.entry.commit != merge_base:
        notices.append(
            f"The merge base {merge_base[:7]} has no baseline. Changes on main since "
            f"{baseline.entry.commit[:7]} may be the cause of any difference."
        )
    if borrowed := [commit for case, commit in baseline.borrowed.items() if case in cases]:
        commits = ", ".join(commit[:7] for commit in list(dict.fromkeys(borrowed))[:3])
        notices.append(
            f"The baseline is partial, so older results stand in for {count(len(borrowed), 'case')}"
            f" ({commits}). Main may be the cause of a difference there."
        )
    return notices
