"""What a pull request is judged against: recorded baselines, and its own runs at the merge base."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from accuracy_bot.commits.search import shows_regression
from accuracy_bot.github.client.artifacts import read_probes
from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.objects import Pull, QueueEntry
from accuracy_bot.github.evidence.ancestors import recorded_ancestors
from accuracy_bot.github.evidence.config_file import ConfigFile
from accuracy_bot.github.evidence.measured import Evidence
from accuracy_bot.init import SETUP_PATH
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.differences import has_other_install
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.judge.status import as_on_main
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.patterns import matches
from accuracy_bot.records.results import Attempt, Policy, Results
from accuracy_bot.records.settings import Case
from accuracy_bot.report.wording import count
from accuracy_bot.store.baseline import Baseline, pick_baseline, with_other_targets
from accuracy_bot.wire.statuses import SUPERSEDED

# A change to one of these can install something that stays on a runner.
INSTALLS = (
    SETUP_PATH.rpartition("/")[0],
    *(f"**/{name}" for name in ("*requirements*", "constraints*", "environment*.y*ml", "*.lock")),
    *(f"**/{name}" for name in ("pyproject.toml", "setup.py", "setup.cfg", "ci_commit_pins")),
)


@dataclass(frozen=True)
class Base:
    # The merge base.
    commit: str | None = None
    recorded: Baseline | None = None
    results: Results | None = None
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # The cases that have a comparable result from the merge base itself.
    settled: frozenset[Case] = frozenset()

    def doubtful(self, comparison: Comparison) -> list[Case]:
        """The cases to measure at the merge base, with those that block first."""
        amiss = [f for f in comparison.cases if _is_amiss(f) and f.case not in self.settled]
        return [each.case for each in sorted(amiss, key=lambda each: each.verdict == "pass")]

    def judge(self, results: Results, main: ConfigFile, head: ConfigFile) -> Comparison:
        # A pull request must not be able to switch off the gate that judges it.
        policy = main.or_default.model_dump(include=set(Policy.model_fields))
        config = None if head.error else head.or_default.model_copy(update=policy)
        history = self.recorded.history if self.recorded else ()
        return compare(results, self.results, config, history, on_pull_request=True)


def find_base(job: Job, pull: Pull, evidence: Evidence) -> Base:
    commit = job.repository.merge_base(pull.base_revision, pull.head.sha)
    if commit is None:
        return Base()
    cases = evidence.results.by_case()
    try:
        if isinstance(pull, QueueEntry):
            commit = _base_in_queue(job, commit, evidence)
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
    sides = _Sides(job, pull, cases, recorded.results.by_case() if recorded else {})
    if recorded and recorded.entry.commit == commit:
        own = (case for case in cases if case not in recorded.borrowed)
        base = replace(base, settled=frozenset(filter(sides.is_comparable, own)))
    probes = [each for each in evidence.probes if each.commit == commit]
    measured = {
        case: usable
        for case, attempts in read_probes(job.api, probes, commit).by_case().items()
        if case in cases and case not in base.settled
        if (usable := [each for each in attempts if sides.is_trusted(each)])
    }
    if measured:
        return _with_measured(base, measured, sides)
    notices = _notices(commit, recorded, evidence.results)
    if probes and not base.settled.issuperset(cases):
        notices.append("An attempt to measure the merge base gave no usable results. See the logs.")
    return replace(base, notices=notices)


def _base_in_queue(job: Job, commit: str, evidence: Evidence) -> str:
    """The entries ahead may have merged since the run measured its merge base."""
    probed = evidence.probes[-1].commit if evidence.probes else commit
    is_older = probed != commit and job.repository.merge_base(probed, commit) == probed
    return probed if is_older else commit


def _is_amiss(result: CaseResult) -> bool:
    """A failure that an older baseline has too counts, since it may have been fixed meanwhile."""
    if result.outcome is None or result.change in ("accepted", "skipped"):
        return False
    return result.verdict != "pass" or shows_regression(result)


@dataclass(frozen=True)
class _Sides:
    """The head's attempts, and the recorded ones."""

    job: Job
    pull: Pull
    here: Mapping[Case, Sequence[Attempt]]
    recorded: Mapping[Case, Sequence[Attempt]]

    def is_comparable(self, case: Case) -> bool:
        """Whether the record got far enough, under what is installed today."""
        main, here = as_on_main(self.recorded.get(case, ())), self.here[case]
        if main is None or not here:
            return main is not None
        if main.is_superseded and main.status != here[-1].status:
            return False
        is_stale = has_other_install(main.shown.attempt, here[-1], self.pull.head.sha)
        return not is_stale or self._may_install

    def is_trusted(self, probed: Attempt) -> bool:
        """A runner that keeps its state may still have had what the pull request installed."""
        head = self.pull.head.sha
        if probed.weights_unavailable or probed.environment.get("torch_commit") == head:
            return False
        main, here = as_on_main(self.recorded.get(probed.case, ())), self.here[probed.case]
        if not (main and here and has_other_install(main.shown.attempt, here[-1], head)):
            return True
        return has_other_install(probed, here[-1]) or not self._may_install

    def may_be_the_runner(self, case: Case, probed: Sequence[Attempt]) -> bool:
        """It ran out of time or memory, where the recorded run got further."""
        main = as_on_main(self.recorded.get(case, ()))
        return bool(main and not main.is_superseded) and all(a.status in SUPERSEDED for a in probed)

    @cached_property
    def _may_install(self) -> bool:
        files = self.job.repository.changed_files(self.pull.base_revision, self.pull.head.sha)
        return files is None or any(matches(INSTALLS, path) for path in files)


def _with_measured(base: Base, measured: Mapping[Case, list[Attempt]], sides: _Sides) -> Base:
    older = base.results or Results()
    stalled = {case for case, each in measured.items() if sides.may_be_the_runner(case, each)}
    attempts = [each for each in older.attempts if each.case not in measured]
    attempts += [each for case in measured if case not in stalled for each in measured[case]]
    notice = (
        f"The merge base with {sides.pull.base.ref}, {(base.commit or '')[:7]}, has no baseline "
        f"for {count(len(measured), 'case')}, so this pull request's run measured there too."
    )
    if base.recorded and len(measured) < len(sides.here):
        notice += f" The rest is compared with the baseline of {base.recorded.entry.commit[:7]}."
    if stalled:
        notice += (
            f" There {count(len(stalled), 'case')} stopped short of a comparison, which the last "
            "baseline reached. Check the runner, then measure again."
        )
    results = older.model_copy(update={"commit": base.commit, "attempts": attempts})
    settled = base.settled | (measured.keys() - stalled)
    return replace(base, results=results, notices=[notice], settled=settled)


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
