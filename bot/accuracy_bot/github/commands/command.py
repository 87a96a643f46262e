"""The `command` step: check a comment, then answer it or plan the work that it asks for."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.notes import Note
from accuracy_bot.github.client.objects import Comment, Pull
from accuracy_bot.github.client.statuses import Task
from accuracy_bot.github.commands.accept import accept
from accuracy_bot.github.commands.bisect import what_to_bisect
from accuracy_bot.github.commands.bump import bump
from accuracy_bot.github.commands.parser import Command, Mistake, parse_comment
from accuracy_bot.github.evidence.config_file import ConfigFile, Templates, read_config
from accuracy_bot.github.evidence.review import review
from accuracy_bot.github.evidence.skips import lacks
from accuracy_bot.github.planning import announce, plan_for
from accuracy_bot.init import SETUP_PATH
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import BotError, InputError, did_you_mean
from accuracy_bot.records.server_errors import ApiError
from accuracy_bot.report.markdown import render
from accuracy_bot.wire.sources import bare_name, full_name


class NeedsCommit(InputError):
    """The command can go ahead only if it names the head."""

    def __init__(self, message: str, pull: Pull) -> None:
        super().__init__(f"{message} Review the head, then repeat the command with its SHA:")
        self.head = pull.head.sha


@dataclass(frozen=True)
class Request:
    job: Job
    number: int
    comment: Comment
    main: ConfigFile

    def reply(self, template: str, **values: Any) -> None:
        values["mention"] = self.main.or_default.mention
        text = Templates(self.job).render(lambda own: render(template, own, **values))
        self.job.comments.put(self.number, f"reply-{self.comment.id}", text)


def command(job: Job) -> None:
    issue, comment = job.event.issue, job.event.comment
    if issue is None or comment is None:
        raise InputError("The `command` step needs an issue_comment event.")
    user, body = comment.user, comment.body or ""
    if job.event.action != "created" or issue.pull_request is None or user is None:
        return
    if user.type == "Bot" or body.startswith("<!-- accuracy-bot:") or not set("@/") & set(body):
        return
    request = Request(job, issue.number, comment, read_config(job))
    parsed = parse_comment(body, request.main.or_default.mention)
    if parsed is None:
        return
    try:
        if isinstance(parsed, Mistake):
            raise InputError(parsed.message)
        _carry_out(request, parsed, user.login)
    except ApiError as error:
        with contextlib.suppress(BotError):
            request.reply("reply.md.j2", message=f"The command did not finish. {error}")
        raise
    except NeedsCommit as refusal:
        request.reply("reply.md.j2", message=str(refusal), commit=refusal.head)
    except InputError as refusal:
        request.reply("reply.md.j2", message=str(refusal))


def _carry_out(request: Request, parsed: Command, login: str) -> None:
    job = request.job
    if parsed.verb == "help":
        request.reply("help.md.j2")
    elif not job.repository.can_write(login):
        raise InputError("Only people with write permission can start work here. Ask one of them.")
    else:
        pull = job.repository.pull(request.number)
        if pull.state != "open":
            raise InputError("This pull request is closed. Reopen it first.")
        if parsed.commit not in (None, pull.head.sha):
            raise NeedsCommit("That commit is not the head.", pull)
        if parsed.verb in ("bump", "accept"):
            _change_config(request, parsed, pull, login)
        else:
            _start(request, parsed, pull)
    job.comments.react(request.comment, "rocket")


def _change_config(request: Request, parsed: Command, pull: Pull, login: str) -> None:
    job = request.job
    judged = review(job, pull, request.main)
    known = [result.case.model for result in judged.comparison.cases]
    if not known:
        raise InputError(f"Commit {pull.head.sha[:7]} has no results yet. Wait for them.")
    models = _resolve(parsed.models, known)
    if parsed.verb == "accept":
        change = accept(job, pull, judged, models[0], parsed.reason, login)
    else:
        change = bump(job, pull, judged, models, login)
    request.reply("bump.md.j2", bump=change)


def _start(request: Request, parsed: Command, pull: Pull) -> None:
    job = request.job
    if pull.is_fork and parsed.commit is None and parsed.verb == "bisect":
        raise NeedsCommit("This runs the fork's earlier commits too, so read each of them.", pull)
    if pull.is_fork and parsed.commit is None and not _was_approved_before(request, pull):
        raise NeedsCommit("This fork's head has no approved run from before your comment.", pull)
    head = read_config(job, pull.head.sha)
    if head.config is None:
        raise InputError(head.error or f"This branch has no {CONFIG_PATH}. Merge or rebase first.")
    if lacks(job, SETUP_PATH, pull.head.sha, job.repository.default_branch):
        raise InputError(f"This branch has no {SETUP_PATH}. Merge or rebase first.")
    models = _resolve(parsed.models, head.config.names)
    profiles: list[str] = []
    if parsed.only_failed:
        models, profiles = _what_failed(request, pull)
    sought = None
    if parsed.verb == "bisect":
        sought = what_to_bisect(job, pull, request.main, models[0])
        profiles = sought.profiles
    is_diagnosis = parsed.verb == "diagnose"
    planned = plan_for(job, pull).model_copy(
        update={"models": models, "profiles": profiles, "diagnose": is_diagnosis, "sought": sought}
    )
    cases = len(models or head.config.names) * len(profiles or head.config.suite_profiles())
    # The status comes first: it is how every later report learns of this run.
    task: Task = "diagnose" if is_diagnosis else "rerun"
    job.statuses.start(pull.head.sha, task, {(job.run_id, job.attempt): Note()})
    announce(job, planned, 1 if is_diagnosis else max(1, min(cases, job.inputs.shards)))
    job.output(queue=f"{pull.head.repo.id if pull.head.repo else ''}-{pull.head.ref}")


def _was_approved_before(request: Request, pull: Pull) -> bool:
    # A commit's date is whatever its author says. A run's is GitHub's.
    runs = request.job.repository.runs_of(pull, request.job.inputs.workflow)
    return any(
        run.created_at < request.comment.created_at
        # A run that nobody approved can also end as failed or cancelled.
        and (run.conclusion == "success" or run.status == "in_progress")
        for run in runs
    )


def _what_failed(request: Request, pull: Pull) -> tuple[list[str], list[str]]:
    """The models and profiles to measure again. None of either means the whole suite."""
    judged = review(request.job, pull, request.main)
    gaps = [gap for gap in judged.evidence.gaps if not gap.is_running]
    cases = {result.case for result in judged.comparison.cases if result.verdict != "pass"}
    cases |= {case for gap in gaps for case in gap.cases or ()} | {*judged.left_out}
    if any(gap.cases is None for gap in gaps) or ((gaps or judged.skip) and not cases):
        return [], []
    # A failure that only an older baseline excuses gets its run at the merge base.
    cases |= {*judged.doubtful}
    if not cases:
        why = " ".join(judged.context.problems) or "Name a model to measure it again anyway."
        raise InputError(f"Nothing has failed on {pull.head.sha[:7]}. {why}")
    # Results are untrusted, so only names that the config has go on to a command line.
    config = judged.head_config.or_default
    models, profiles = {case.model for case in cases}, {case.profile for case in cases}
    if any(case.profile is None for case in judged.left_out):
        profiles = set()
    return (
        [model for model in config.names if model in models],
        [profile for profile in config.suite_profiles() if profile in profiles],
    )


def _resolve(typed: Sequence[str], suite: Sequence[str]) -> list[str]:
    by_folded = {model.casefold(): model for model in suite}
    for bare in {bare_name(model).casefold() for model in suite} - by_folded.keys():
        if (full := full_name(bare, by_folded)) != bare:
            by_folded[bare] = by_folded[full]
    if unknown := [name for name in typed if name.casefold() not in by_folded]:
        raise InputError(
            " ".join(
                f"{name[:100]!r} is not in the suite. {did_you_mean(name, dict.fromkeys(suite))}"
                for name in unknown[:3]
            )
        )
    names = (name if name in suite else by_folded[name.casefold()] for name in typed)
    return list(dict.fromkeys(names))
