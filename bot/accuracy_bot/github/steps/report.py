"""The `report` step: one comment, a commit status and a job summary."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from accuracy_bot.github.client.comments import MAX_BODY_BYTES
from accuracy_bot.github.client.job import MAX_SUMMARY_BYTES, Job
from accuracy_bot.github.client.notes import Note, Notes, hide, join
from accuracy_bot.github.client.objects import Pull, QueueEntry
from accuracy_bot.github.client.statuses import State
from accuracy_bot.github.commands.bisect import answer_bisect
from accuracy_bot.github.evidence.config_file import NOTE_BYTES, Templates, read_config
from accuracy_bot.github.evidence.review import Review, review
from accuracy_bot.github.evidence.runs import Runs, find_runs, recall
from accuracy_bot.github.steps.queued import on_queued
from accuracy_bot.records.errors import BotError, InputError
from accuracy_bot.report.markdown import render, render_report
from accuracy_bot.report.view import Context

_BEST_FIRST: tuple[State, ...] = ("success", "pending", "error", "failure")
_Reviews = Sequence[tuple[Pull, Review]]


def report(job: Job) -> None:
    commit, trigger, templates = _measured_commit(job), job.event.workflow_run, Templates(job)
    if trigger and job.event.action in ("requested", "in_progress"):
        for left in on_queued(job, trigger)[:1]:
            _release(job, left, templates)
        return
    try:
        runs = find_runs(job, commit, trigger.event if trigger else "pull_request")
        own, others = _pulls_at(job, commit, runs)
        runs = recall(job, runs, own + others)
        # As after an edit of the title. Only a status that waited or has expired needs a change.
        has_expired = runs.history.state is None and bool(runs.history.notes)
        is_due = has_expired or runs.history.state in ("pending", "error")
        is_settled = not is_due and len(own + others) == 1
        if trigger and trigger.conclusion == "skipped" and is_settled:
            return
        main = read_config(job)
        reviews = [(pull, review(job, pull, main, runs)) for pull in own + others]
        if reviews:
            templates.load()
    except Exception:
        # An earlier run of this commit may have left it green.
        seen = {(trigger.id, trigger.run_attempt): Note()} if trigger else {}
        with contextlib.suppress(BotError):
            job.statuses.set(commit, "error", "The report failed. Run its job again.", seen)
        raise
    if not own:
        _report_stale(job, commit)
    if reviews:
        _publish(job, reviews, own, runs, templates)
    if own and job.inputs.plan and job.inputs.plan.sought:
        answer_bisect(job, job.inputs.plan, templates)


def _release(job: Job, commit: str, templates: Templates) -> None:
    """A commit that one pull request has left may still be the head of another."""
    if job.statuses.history(commit).state in (None, "success"):
        return
    runs = find_runs(job, commit, "pull_request")
    if others := _pulls_at(job, commit, runs)[1]:
        main, runs = read_config(job), recall(job, runs, others)
        _publish(
            job, [(pull, review(job, pull, main, runs)) for pull in others], [], runs, templates
        )


def _publish(
    job: Job, reviews: _Reviews, own: Sequence[Pull], runs: Runs, templates: Templates
) -> None:
    # A commit has one status, however many pull requests it is the head of.
    deciding = [(pull, each) for pull, each in reviews if pull.state == "open"] or reviews
    decider, worst = max(deciding, key=lambda pair: _BEST_FIRST.index(pair[1].state))
    commit, words = decider.head.sha, worst.headline
    job.output(verdict=worst.verdict)
    uncut = replace(worst.context, details_url=None)
    job.summarise(_render(worst, uncut, templates, MAX_SUMMARY_BYTES))
    shared = (
        f"Pull request {decider.number} has the same head, and a commit has only one status. "
        f"It is {worst.state} because of that one: {words}."
    )
    if any(each.state != worst.state for _, each in deciding):
        words = f"#{decider.number}: {words}"
    new = _new_notes(reviews, runs.history.notes)
    diagnoses = {each.id for each in runs.history.commands if each.task == "diagnose"}
    notes = join(new, runs.history.notes)
    hidden = hide(commit, {key: note for key, note in notes.items() if key[0] not in diagnoses})
    try:
        for pull, each in reviews:
            context = each.context
            if pull.state == "open" and each.state != worst.state:
                context = replace(context, notices=[shared, *context.notices])
            body = hidden + _render(each, context, templates, MAX_BODY_BYTES - len(hidden))
            # Judging takes a while, and the head may have moved meanwhile.
            if pull.event == "pull_request" and job.repository.pull(pull.number).head.sha == commit:
                # Another branch's reports have a queue of their own, and could post at this moment.
                is_due = pull in own and _is_news(pull, each, is_shared=len(reviews) > 1)
                job.comments.put(pull.number, "report", body, only_edit=not is_due)
    finally:
        job.statuses.set(commit, worst.state, words, new)


def _is_news(pull: Pull, judged: Review, is_shared: bool) -> bool:
    """Only a new comment notifies anyone, so it is kept for the first results or problem."""
    if judged.evidence.results.attempts:
        return pull.state == "open" or bool(pull.merged_at) or not judged.evidence.gaps
    # The run that it waits for may be another branch's, whose report will only edit here.
    waits_for_another = is_shared and bool(judged.evidence.gaps)
    return pull.state == "open" and (judged.state == "error" or waits_for_another)


def _new_notes(reviews: _Reviews, known: Notes) -> Notes:
    blocking = {
        result.case
        for _, each in reviews
        for result in each.comparison.cases
        if result.verdict != "pass" and result.change != "not_measured"
    }
    notes: dict[tuple[int, int], Note] = {}
    for _, each in reviews:
        notes |= each.evidence.notes(blocking)
    return {
        key: note
        for key, note in notes.items()
        if key not in known or note.after(known[key]) != known[key]
    }


def _render(judged: Review, context: Context, templates: Templates, limit: int) -> str:
    if judged.is_skipped:
        values = {"skip": judged.skip, "context": context, "commit": judged.evidence.results.commit}
        return templates.render(lambda own: render("skipped.md.j2", own, **values))
    return templates.render(
        lambda own: render_report(judged.comparison, context, own, limit - NOTE_BYTES)
    )


def _measured_commit(job: Job) -> str:
    if (run := job.event.workflow_run) and run.event in ("pull_request", "merge_group"):
        return run.head_sha
    if job.event.issue and job.inputs.plan:
        return job.inputs.plan.commit
    raise InputError(
        "The `report` step needs the workflow_run event of a pull request's or a merge queue's "
        "run, or an issue_comment event and the `plan` input. See the workflows that `init` writes."
    )


def _pulls_at(job: Job, commit: str, runs: Runs) -> tuple[list[Pull], list[Pull]]:
    """Those whose head is the commit: from the branch that this job is for, and from others."""
    trigger, pulls = job.event.workflow_run, []
    if trigger and trigger.event == "merge_group":
        return [QueueEntry.on(trigger.head_branch or "", commit, trigger.head_repository)], []
    if trigger:
        source = trigger.source
    else:
        assert job.event.issue
        pulls.append(job.repository.pull(job.event.issue.number))
        source = pulls[0].head.repo, pulls[0].head.ref
    sources = [source, *(run.source for run in runs.suites)]
    for repo, branch in dict.fromkeys(sources):
        pulls += job.repository.pulls_from(repo, branch, "all") if repo and branch else []
    at_commit = {pull.number: pull for pull in pulls if pull.head.sha == commit}.values()
    own = [pull for pull in at_commit if (pull.head.repo, pull.head.ref) == source]
    return own, [pull for pull in at_commit if pull not in own and pull.state == "open"]


def _report_stale(job: Job, commit: str) -> None:
    message = f"Commit {commit[:7]} is no longer the head, so its results are not reported."
    job.summarise(message)
    if job.event.issue and job.event.comment:
        reply = render("reply.md.j2", message=message, mention="")
        job.comments.put(job.event.issue.number, f"reply-{job.event.comment.id}", reply)
