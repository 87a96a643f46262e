"""Judge a pull request's head against main."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from bot.flows.action.ancestors import recorded_ancestors
from bot.flows.action.coverage import describe_left_out, left_out
from bot.flows.action.evidence import Evidence, gather, links
from bot.flows.action.policy import ConfigFile, read_config
from bot.flows.action.runs import Runs
from bot.flows.action.skips import Skip, why_skipped, why_too_old
from bot.flows.baseline import Baseline, pick_baseline, with_other_targets
from bot.github.job import Job
from bot.github.objects import Pull, QueueEntry
from bot.github.statuses import State
from bot.judge.compare import Comparison, Finding, Verdict, compare
from bot.judge.differences import loosened_limits
from bot.records.config import CONFIG_PATH, Config
from bot.records.errors import InputError
from bot.records.results import Policy
from bot.records.settings import Case
from bot.report.view import Context, headline, verdict_of
from bot.report.wording import count

MAX_RUNS_LINKED = 5


@dataclass(frozen=True)
class Review:
    comparison: Comparison
    context: Context
    evidence: Evidence
    head_config: ConfigFile
    # What the config asks for and no run planned. A case with no profile is a whole model.
    left_out: Sequence[Case] = ()
    # Why the config leaves the suite unmeasured. A rerun may have measured some of it.
    skip: Skip | None = None

    @property
    def is_skipped(self) -> bool:
        """Whether the skip is all that there is to say."""
        return bool(self.skip) and not (self.evidence.gaps or self.evidence.results.attempts)

    @property
    def verdict(self) -> Verdict:
        if self.skip and self.is_skipped:
            return "pass" if self.skip.state == "success" else "incomplete"
        return verdict_of(self.comparison, self.context)

    @property
    def state(self) -> State:
        if self.verdict == "incomplete":
            waits = self.skip and self.skip.state == "pending" and not self.evidence.gaps
            is_running = any(gap.is_running for gap in self.evidence.gaps)
            return "pending" if waits or is_running else "error"
        return "success" if self.verdict == "pass" else "failure"

    @property
    def headline(self) -> str:
        if self.skip and self.is_skipped:
            return self.skip.reason
        if self.context.problems and not self.evidence.results.attempts:
            return self.context.problems[0]
        words = headline(self.comparison, self.context)
        return words[0].upper() + words[1:]


def review(job: Job, pull: Pull, main: ConfigFile, runs: Runs | None = None) -> Review:
    evidence, skip = gather(job, pull, runs), None
    if any(gap.is_empty for gap in evidence.gaps):
        skip = why_skipped(job, pull, main.or_default.when)
    if skip:
        evidence = replace(evidence, gaps=[gap for gap in evidence.gaps if not gap.is_empty])
    results, head = evidence.results, read_config(job, pull.head.sha)
    problems = [*_config_problems(job, pull, head, evidence), *(g.message for g in evidence.gaps)]
    absent = left_out(head.config, results) if head.config and not (evidence.gaps or skip) else []
    problems += describe_left_out(absent)
    notices = list(evidence.notices)
    if skip and results.attempts:
        partly = f"Only a part of the suite was measured. {skip.reason}."
        (notices if skip.state == "success" else problems).append(partly)
    if pull.merged_at:
        notices.append("This pull request is merged already.")
    if main.error:
        notices.append(f"The default branch's mention, rule and drift are unknown: {main.error}")
    merge_base = job.repository.merge_base(pull.base_revision, pull.head.sha)
    baseline = main_results = None
    if merge_base:
        try:
            lineage = recorded_ancestors(job, merge_base, pull.base.ref)
            if isinstance(pull, QueueEntry):
                # A queue that does not wait for us may have merged the commit by now.
                lineage = [entry for entry in lineage if entry.commit != pull.head.sha]
            targets = {case.target for case in results.by_case()}
            baseline = pick_baseline(job.store, lineage, targets)
            main_results = with_other_targets(job.store, lineage, targets, baseline)
        except InputError as error:
            problems.append(f"Main's baseline could not be read. {error}")
        else:
            notices += _baseline_notices(baseline, merge_base, evidence)
    # A pull request must not be able to switch off the gate that judges it.
    policy = main.or_default.model_dump(include=set(Policy.model_fields))
    config = head.or_default.model_copy(update=policy)
    comparison = compare(
        results,
        main_results,
        None if head.error else config,
        baseline.history if baseline else (),
    )
    if merge_base and head.config and any(f.baseline is None for f in comparison.findings):
        comparison = _with_loosening(comparison, read_config(job, merge_base).config, head.config)
    is_exact = main_results is not None and main_results.commit == merge_base
    takes_commands = pull.state == "open" and not isinstance(pull, QueueEntry)
    measuring = [each.run for each in evidence.readings if each.files or not each.is_idle]
    context = Context(
        mention=main.or_default.mention if takes_commands else None,
        baseline_name="merge base" if is_exact else "nearest recorded ancestor",
        baseline_age=_age(baseline.entry.committed) if baseline else None,
        notices=notices,
        problems=problems,
        details_url=job.run_url,
        runs={run: job.url_of(run) for run in measuring[-MAX_RUNS_LINKED:]},
        files=links(job, {k: file for each in evidence.readings for k, file in each.files.items()}),
    )
    return Review(comparison, context, evidence, head, absent, skip)


def _with_loosening(comparison: Comparison, before: Config | None, after: Config) -> Comparison:
    """Where no baseline recorded main's limits, the merge base's config gives them."""

    def marked(finding: Finding) -> Finding:
        if finding.baseline or before is None:
            return finding
        limits = before.limits_for(finding.case), after.limits_for(finding.case)
        return replace(finding, loosened=tuple(loosened_limits(*limits)) or finding.loosened)

    return replace(comparison, findings=tuple(map(marked, comparison.findings)))


def _config_problems(job: Job, pull: Pull, head: ConfigFile, evidence: Evidence) -> list[str]:
    if head.error:
        return [f"The config cannot be used. {head.error}"]
    if evidence.results.attempts:
        return []
    if head.config is None:
        return [f"This branch has no {CONFIG_PATH}. Merge or rebase onto the default branch."]
    is_empty = any(gap.is_empty for gap in evidence.gaps)
    return [problem] if is_empty and (problem := why_too_old(job, pull)) else []


def _baseline_notices(baseline: Baseline | None, merge_base: str, evidence: Evidence) -> list[str]:
    cases = evidence.results.by_case()
    if not cases:
        return []
    if baseline is None:
        return [
            f"Nothing is recorded for this hardware at or before the merge base {merge_base[:7]}. "
            "Run the baseline workflow, then merge or rebase onto a commit that it measured."
        ]
    notices = []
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


def _age(moment: datetime) -> str:
    hours = int((datetime.now(timezone.utc) - moment).total_seconds() // 3600)
    if hours < 1:
        return "under 1 h old"
    return f"{hours} h old" if hours < 48 else f"{hours // 24} days old"
