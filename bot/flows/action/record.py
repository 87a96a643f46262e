"""The `baseline` step: store main's results, and say what they call for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bot.flows.action.ancestors import recorded_ancestors
from bot.flows.action.evidence import Reading, links, read_own_run
from bot.flows.action.expected import propose_expected
from bot.flows.action.policy import NOTE_BYTES, Templates, read_config
from bot.flows.action.regressions import Regression, update_regressions
from bot.flows.baseline import HISTORY, pick_baseline
from bot.github.comments import MAX_BODY_BYTES
from bot.github.errors import Refusal
from bot.github.job import MAX_SUMMARY_BYTES, Job
from bot.judge.compare import compare
from bot.judge.history import unneeded_overrides
from bot.records.errors import InputError
from bot.records.results import Results
from bot.report.markdown import render, render_report
from bot.report.view import Context, verdict_of
from bot.report.wording import count

MAX_UNNEEDED = 200


@dataclass(frozen=True)
class Span:
    """The regressions that appeared between two commits."""

    last_good: str
    first_bad: str
    url: str
    regressions: list[Regression]


def record(job: Job) -> None:
    if not job.may_record:
        raise InputError(
            "Baselines come only from a push, a schedule or a manual run on the default branch, "
            f"{job.repository.default_branch}, or on one that the `branches` input names. Start "
            "the workflow there."
        )
    branch = "" if job.is_trusted else job.branch or ""
    commit, store, templates = job.variable("GITHUB_SHA"), job.store, Templates(job)
    reading = read_own_run(job, commit)
    problems = [reading.gap.message] if reading.gap else []
    if not reading.results.attempts:
        raise InputError(f"There is nothing to record. {' '.join(problems)} See the other jobs.")
    store.add(reading.results, job.repository.committed(commit), job.inputs.keep_figures, branch)
    _summarise(job, reading, branch, problems, templates)
    # The tracking issue, the overrides and the expected files are the default branch's.
    if branch:
        return

    # Runs finish in any order, so what follows looks at the branch's tip and not at this commit.
    lineage = job.repository.lineage(job.repository.default_branch, store.entries())
    history = store.load(lineage[:HISTORY])[::-1]
    if not history:
        return
    unneeded = unneeded_overrides(history, read_config(job).or_default)[:MAX_UNNEEDED]
    if unneeded:
        job.summarise(templates.render(lambda own: render("unneeded.md.j2", own, rows=unneeded)))
    _track(job, update_regressions(store.summaries, history), history[-1], templates)
    if job.inputs.expected_csv:
        propose_expected(job, history[-1], templates)


def _summarise(
    job: Job, reading: Reading, branch: str, problems: list[str], templates: Templates
) -> None:
    results = reading.results
    lineage = recorded_ancestors(job, results.commit or "", branch)
    earlier = [entry for entry in lineage if entry.commit != results.commit]
    previous = pick_baseline(job.store, earlier, {case.target for case in results.by_case()})
    comparison = compare(
        results, previous.results if previous else None, None, previous.history if previous else ()
    )
    context = Context(
        baseline_name="the previous baseline", problems=problems, files=links(job, reading.files)
    )
    job.output(verdict=verdict_of(comparison, context))
    limit = MAX_SUMMARY_BYTES // 2
    job.summarise(templates.render(lambda own: render_report(comparison, context, own, limit)))


def _track(
    job: Job, regressions: Sequence[Regression], latest: Results, templates: Templates
) -> None:
    def body(shown: int) -> str:
        groups = defaultdict(list)
        for regression in regressions[:shown]:
            groups[regression.last_good, regression.first_bad].append(regression)
        spans = [
            Span(good, bad, f"{job.url}/compare/{good}...{bad}", group)
            for (good, bad), group in groups.items()
        ]
        values = {"spans": spans, "left_out": len(regressions) - shown}
        text = templates.render(lambda own: render("regressions.md.j2", own, **values))
        fits = len(text.encode()) <= MAX_BODY_BYTES - NOTE_BYTES
        return text if fits or not shown else body(shown // 2)

    title = f"Accuracy regressed on {job.repository.default_branch}"
    try:
        if regressions:
            job.comments.track(
                f"{title}: {count(len(regressions), 'case')}", body(len(regressions))
            )
        else:
            job.comments.stop_tracking(f"No regression is left as of {latest.commit}.\n")
    except Refusal as error:
        # The repository has Issues off, as a fork does at first.
        if error.status != 410:
            raise
        if regressions:
            job.summarise(f"Issues are off, so none tracks this.\n\n{body(len(regressions))}")
