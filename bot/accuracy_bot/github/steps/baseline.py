"""The `baseline` step: store main's results, and say what they call for."""

from accuracy_bot.github.client.job import MAX_SUMMARY_BYTES, Job
from accuracy_bot.github.evidence.ancestors import recorded_ancestors
from accuracy_bot.github.evidence.config_file import Templates, read_config
from accuracy_bot.github.evidence.measured import links
from accuracy_bot.github.evidence.readings import Reading, read_own_run
from accuracy_bot.github.tracking.expected import propose_expected
from accuracy_bot.github.tracking.issue import conclude_search, track
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.history import unneeded_overrides
from accuracy_bot.records.errors import InputError
from accuracy_bot.report.markdown import render, render_report
from accuracy_bot.report.view import Context
from accuracy_bot.store.baseline import HISTORY, pick_baseline

MAX_UNNEEDED = 200


def record(job: Job) -> None:
    if not job.may_record:
        raise InputError(
            "Baselines come only from a push, a schedule or a manual run on the default branch, "
            f"{job.repository.default_branch}, or on one that the `branches` input names. Start "
            "the workflow there."
        )
    if job.inputs.plan and job.inputs.plan.sought:
        conclude_search(job, job.inputs.plan)
        return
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
    track(job, history, templates)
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
    job.output(verdict=comparison.verdict_despite(context.problems))
    limit = MAX_SUMMARY_BYTES // 2
    job.summarise(templates.render(lambda own: render_report(comparison, context, own, limit)))
