"""Judge a pull request's head against main."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from bot.flows.action.coverage import describe_left_out, left_out
from bot.flows.action.evidence import Evidence, gather
from bot.flows.action.policy import ConfigFile, read_config
from bot.flows.baseline import Baseline, pick_baseline, with_other_targets
from bot.github.job import Job
from bot.github.objects import Pull
from bot.github.statuses import State
from bot.judge.compare import Comparison, Finding, compare
from bot.judge.differences import loosened_limits
from bot.records.config import CONFIG_PATH, Config
from bot.records.errors import InputError
from bot.records.results import Policy
from bot.records.settings import Case
from bot.report.view import Context, verdict_of
from bot.report.wording import count


@dataclass(frozen=True)
class Review:
    comparison: Comparison
    context: Context
    evidence: Evidence
    head_config: ConfigFile
    # What the config asks for and no run planned. A case with no profile is a whole model.
    left_out: Sequence[Case] = ()

    @property
    def state(self) -> State:
        verdict = verdict_of(self.comparison, self.context)
        if verdict == "incomplete":
            return "pending" if any(gap.is_running for gap in self.evidence.gaps) else "error"
        return "success" if verdict == "pass" else "failure"


def review(job: Job, pull: Pull, main: ConfigFile) -> Review:
    evidence = gather(job, pull)
    results, head = evidence.results, read_config(job, pull.head.sha)
    problems = [gap.message for gap in evidence.gaps]
    absent = left_out(head.config, results) if head.config and not evidence.gaps else []
    problems += [*_config_problems(head, evidence), *describe_left_out(absent)]
    notices = list(evidence.notices)
    if main.error:
        notices.append(f"The default branch's mention, rule and drift are unknown: {main.error}")
    merge_base = job.repository.merge_base(pull.base.ref, pull.head.sha)
    baseline = main_results = None
    if merge_base:
        try:
            lineage = job.repository.lineage(merge_base, job.store.entries())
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
    context = Context(
        mention=main.or_default.mention,
        baseline_name="merge base" if is_exact else "nearest recorded ancestor",
        baseline_age=_age(baseline.entry.committed) if baseline else None,
        notices=notices,
        problems=problems,
        details_url=job.run_url,
    )
    return Review(comparison, context, evidence, head, absent)


def _with_loosening(comparison: Comparison, before: Config | None, after: Config) -> Comparison:
    """Where no baseline recorded main's limits, the merge base's config gives them."""

    def marked(finding: Finding) -> Finding:
        if finding.baseline or before is None:
            return finding
        limits = before.limits_for(finding.case), after.limits_for(finding.case)
        return replace(finding, loosened=tuple(loosened_limits(*limits)) or finding.loosened)

    return replace(comparison, findings=tuple(map(marked, comparison.findings)))


def _config_problems(head: ConfigFile, evidence: Evidence) -> list[str]:
    results = evidence.results
    if head.error:
        return [f"The config cannot be used. {head.error}"]
    if head.config is None:
        hint = f"This branch has no {CONFIG_PATH}. Merge or rebase onto the default branch."
        return [] if results.attempts else [hint]
    return []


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
