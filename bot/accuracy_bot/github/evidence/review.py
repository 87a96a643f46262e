"""Judge a pull request's head against main."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.objects import Pull, QueueEntry
from accuracy_bot.github.client.statuses import State
from accuracy_bot.github.evidence.base import find_base
from accuracy_bot.github.evidence.config_file import ConfigFile, read_config
from accuracy_bot.github.evidence.coverage import describe_left_out, left_out
from accuracy_bot.github.evidence.measured import Evidence, gather, links
from accuracy_bot.github.evidence.runs import Runs
from accuracy_bot.github.evidence.skips import Skip, why_skipped, why_too_old
from accuracy_bot.judge.differences import loosened_limits
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.judge.verdict import Verdict
from accuracy_bot.records.config import CONFIG_PATH, Config
from accuracy_bot.records.settings import Case
from accuracy_bot.report.view import Context, headline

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
    # What is amiss, and was judged without a result from the merge base.
    doubtful: Sequence[Case] = ()

    @property
    def is_skipped(self) -> bool:
        """Whether the skip is all that there is to say."""
        return bool(self.skip) and not (self.evidence.gaps or self.evidence.results.attempts)

    @property
    def verdict(self) -> Verdict:
        if self.skip and self.is_skipped:
            return "pass" if self.skip.state == "success" else "incomplete"
        return self.comparison.verdict_despite(self.context.problems)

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
    base = find_base(job, pull, evidence)
    merge_base, entry = base.commit, base.recorded.entry if base.recorded else None
    problems += base.problems
    notices += base.notices
    comparison = base.judge(results, main, head)
    if merge_base and head.config and any(f.baseline is None for f in comparison.cases):
        comparison = _with_loosening(comparison, read_config(job, merge_base).config, head.config)
    if comparison.dropped_targets and not (evidence.has_whole_suite or evidence.gaps):
        problems.append(
            f"No run measured {comparison.dropped_targets[0]}, as main does, and the suite's own "
            "run is not complete. Check that job. If the target is meant to go, push a commit."
        )
    named = comparison.baseline_commit
    takes_commands = pull.state == "open" and not isinstance(pull, QueueEntry)
    needs_a_run = any(gap.cases is None and not gap.is_running for gap in evidence.gaps)
    if takes_commands and head.config and needs_a_run:
        rerun = f"{main.or_default.mention} rerun accuracy"
        problems.append(f'To get a verdict, comment "{rerun}", or push a commit.')
    measuring = [each.run for each in evidence.readings if each.files or not each.is_idle]
    context = Context(
        mention=main.or_default.mention if takes_commands else None,
        baseline_name="merge base" if named == merge_base else "nearest recorded ancestor",
        baseline_age=_age(entry.committed) if entry and entry.commit == named else None,
        notices=notices,
        problems=problems,
        details_url=job.run_url,
        runs={run: job.url_of(run) for run in measuring[-MAX_RUNS_LINKED:]},
        files=links(job, {k: file for each in evidence.readings for k, file in each.files.items()}),
    )
    return Review(comparison, context, evidence, head, absent, skip, base.doubtful(comparison))


def _with_loosening(comparison: Comparison, before: Config | None, after: Config) -> Comparison:
    """Where no baseline recorded main's limits, the merge base's config gives them."""

    def marked(result: CaseResult) -> CaseResult:
        if result.baseline or before is None:
            return result
        limits = before.limits_for(result.case), after.limits_for(result.case)
        return replace(result, loosened=tuple(loosened_limits(*limits)) or result.loosened)

    return replace(comparison, cases=tuple(map(marked, comparison.cases)))


def _config_problems(job: Job, pull: Pull, head: ConfigFile, evidence: Evidence) -> list[str]:
    if head.error:
        return [f"The config cannot be used. {head.error}"]
    if evidence.results.attempts:
        return []
    if head.config is None:
        return [f"This branch has no {CONFIG_PATH}. Merge or rebase onto the default branch."]
    is_empty = any(gap.is_empty for gap in evidence.gaps)
    return [problem] if is_empty and (problem := why_too_old(job, pull)) else []


def _age(moment: datetime) -> str:
    hours = int((datetime.now(timezone.utc) - moment).total_seconds() // 3600)
    if hours < 1:
        return "under 1 h old"
    return f"{hours} h old" if hours < 48 else f"{hours // 24} days old"
