"""`bisect` in a comment: a rerun of one model, then a search of the pull request's commits."""

from collections import defaultdict

from accuracy_bot.commits.search import shows_regression
from accuracy_bot.github.client.job import Job, Plan, Sought
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.client.repository import MAX_COMMITS_BETWEEN
from accuracy_bot.github.evidence.config_file import ConfigFile, Templates
from accuracy_bot.github.evidence.review import review
from accuracy_bot.github.search import find_origins, measurable, seek
from accuracy_bot.records.errors import InputError
from accuracy_bot.report.markdown import render

MAX_CASES = 20


def what_to_bisect(job: Job, pull: Pull, main: ConfigFile, model: str) -> Sought:
    if not job.inputs.budget:
        raise InputError(
            "Bisecting is off: the command workflow sets no `budget`. If it has no `probe` job "
            "either, write it again with `accuracy-bot init --force`."
        )
    case_results = review(job, pull, main).comparison.cases
    cases = [
        each.case for each in case_results if each.case.model == model and shows_regression(each)
    ]
    if not cases:
        raise InputError(
            f"Nothing to bisect: {model} has no failure, finding or drift on {pull.head.sha[:7]}."
        )
    base = job.repository.merge_base(pull.base_revision, pull.head.sha)
    base = base and job.repository.branch_start(base, pull.head.sha)
    commits = job.repository.commits_between(base, pull.head.sha) if base else []
    if not (base and commits):
        raise InputError(
            f"A search takes 1 to {MAX_COMMITS_BETWEEN:,} commits since the branch began. "
            "Use `accuracy-bot bisect` on your own machine."
        )
    if not (cases := measurable(job, measurable(job, cases, pull.head.sha), base)):
        raise InputError(
            f"The branch began at {base[:7]}, whose suite lacks the cases of {model} that went "
            "wrong, so there is no good commit to start from."
        )
    return seek(job, cases[:MAX_CASES], base, commits)


def answer_bisect(job: Job, planned: Plan, templates: Templates) -> None:
    assert job.event.issue and job.event.comment
    origins = defaultdict(list)
    for case, origin in find_origins(job, planned).items():
        origins[origin].append(case)
    values = {"origins": list(origins.items()), "url": job.url, "run_url": job.run_url}
    text = templates.render(lambda own: render("bisected.md.j2", own, **values))
    job.comments.put(job.event.issue.number, f"reply-{job.event.comment.id}", text)
