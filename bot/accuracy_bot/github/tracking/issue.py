"""The issue that tracks main's regressions, and the search for the commits that caused them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from accuracy_bot.github.client.comments import MAX_BODY_BYTES
from accuracy_bot.github.client.job import Job, Plan
from accuracy_bot.github.evidence.config_file import NOTE_BYTES, Templates
from accuracy_bot.github.planning import announce, pin
from accuracy_bot.github.search import Origin, find_origins, measurable, seek
from accuracy_bot.github.tracking.regressions import (
    Origins,
    Regression,
    find_regressions,
    load_regressions,
    update_regressions,
)
from accuracy_bot.judge.differences import has_other_install
from accuracy_bot.judge.status import as_on_main
from accuracy_bot.records.results import Results
from accuracy_bot.records.server_errors import Refusal
from accuracy_bot.records.settings import Case
from accuracy_bot.report.markdown import render
from accuracy_bot.report.wording import count

# Looked at by one run. Each costs a few requests.
MAX_RANGES = 10


@dataclass(frozen=True)
class Span:
    """The regressions that appeared between two commits."""

    last_good: str
    first_bad: str
    url: str
    regressions: list[Regression]
    origin: Origin | None = None


def track(job: Job, history: Sequence[Results], templates: Templates) -> None:
    """Bring the issue up to date, and plan a search of the newest range that has had none."""
    storage, places = job.store.summaries, {run.commit: n for n, run in enumerate(history)}
    before = find_regressions(history, load_regressions(storage))
    ranges = defaultdict(list)
    for each in sorted(before, key=lambda each: -places.get(each.first_bad, -1)):
        if each.origin is None:
            ranges[each.last_good, each.first_bad].append(each.case)
    origins: dict[tuple[Case, str, str], Origin] = {}
    sought = None
    for (good, bad), cases in list(ranges.items())[:MAX_RANGES]:
        commits = job.repository.commits_between(good, bad)
        if len(commits) == 1 and _only_the_commit_changed(history, cases, good, bad):
            subject = commits[0].subject
            origin = _with_pull(job, Origin(last_good=good, first_bad=bad, subject=subject))
            origins |= {(case, good, bad): origin for case in cases}
        elif commits and job.inputs.budget and not sought and history[-1].scope != "import":
            known = measurable(job, cases, good)
            sought = seek(job, known, good, commits) if known else None
    _update(job, before, history, origins, templates)
    if sought:
        own = Plan(commit=job.variable("GITHUB_SHA"), cache_scope="search", sought=sought)
        announce(job, pin(job, own, sought.good, ""), sought.turns)


def _only_the_commit_changed(
    history: Sequence[Results], cases: Sequence[Case], good: str, bad: str
) -> bool:
    """Otherwise a new torch or a flaky case may be the cause, and only a search can tell."""
    ends = {run.commit: run.by_case() for run in history if run.commit in (good, bad)}
    for case in cases:
        before, after = (as_on_main(ends.get(end, {}).get(case, ())) for end in (good, bad))
        if not (before and after) or (after.passes and after.failures):
            return False
        if has_other_install(before.shown.attempt, after.shown.attempt, bad):
            return False
    return True


def conclude_search(job: Job, planned: Plan) -> None:
    assert planned.sought
    good, bad, found = planned.sought.good, planned.sought.bad or "", find_origins(job, planned)
    named = {origin: _with_pull(job, origin) for origin in set(found.values())}
    origins = {(case, good, bad): named[origin] for case, origin in found.items()}
    before = load_regressions(job.store.summaries)
    if before and origins:
        _update(job, before, [], origins, Templates(job))


def _with_pull(job: Job, origin: Origin) -> Origin:
    if origin.obstacle:
        return origin
    pull = job.repository.pull_of(origin.first_bad, origin.subject)
    return origin.model_copy(update={"pull": pull})


def _update(
    job: Job,
    before: Sequence[Regression],
    history: Sequence[Results],
    origins: Origins,
    templates: Templates,
) -> None:
    now = update_regressions(job.store.summaries, history, origins)
    title = f"Accuracy regressed on {job.repository.default_branch}: {count(len(now), 'case')}"
    body = _body(job, now, len(now), templates) if now else ""
    try:
        if now:
            job.comments.track(title, body, _body(job, before, len(before), templates))
        else:
            job.comments.stop_tracking(f"No regression is left as of {history[-1].commit}.\n")
    except Refusal as error:
        # The repository has Issues off, as a fork does at first.
        if error.status != 410:
            raise
        if now:
            job.summarise(f"Issues are off, so none tracks this.\n\n{body}")


def _body(job: Job, regressions: Sequence[Regression], shown: int, templates: Templates) -> str:
    groups = defaultdict(list)
    for regression in regressions[:shown]:
        ends = regression.origin or regression
        groups[ends.last_good, ends.first_bad, regression.origin].append(regression)
    spans = [
        Span(good, bad, f"{job.url}/compare/{good}...{bad}", group, origin)
        for (good, bad, origin), group in groups.items()
    ]
    values = {"spans": spans, "left_out": len(regressions) - shown, "url": job.url}
    text = templates.render(lambda own: render("regressions.md.j2", own, **values))
    fits = len(text.encode()) <= MAX_BODY_BYTES - NOTE_BYTES
    return text if fits or not shown else _body(job, regressions, shown // 2, templates)
