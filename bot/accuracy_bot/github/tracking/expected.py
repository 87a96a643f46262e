"""One pull request that keeps a repository's expected CSVs equal to main's results."""

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.evidence.config_file import Templates
from accuracy_bot.harness.expected import update_expected
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results
from accuracy_bot.report.markdown import render

BRANCH = "accuracy-bot/expected"
TITLE = "Update the expected accuracy results"
MAX_CHANGES_SHOWN = 100


def propose_expected(job: Job, results: Results, templates: Templates) -> None:
    repository = job.repository
    tip = repository.tip(repository.default_branch)
    files: dict[str, bytes] = {}
    changes: list[str] = []
    for line in filter(str.strip, (job.inputs.expected_csv or "").splitlines()):
        path, *profile = line.split(maxsplit=1)
        content = files.get(path) or repository.read(path, tip)
        if content is None:
            raise InputError(f"expected-csv: the default branch has no {path}. Check the path.")
        updated = update_expected(
            content, path, results, "".join(profile).strip() or None, job.inputs.target
        )
        if updated.data != content:
            files[path] = updated.data
            changes += [f"{path}: {change}" for change in updated.changes]

    existing = repository.open_pull(BRANCH)
    if not files:
        if existing:
            repository.edit_pull(existing.number, state="closed")
        return
    if existing and all(repository.read(path, existing.head.sha) == files[path] for path in files):
        return
    for path, content in files.items():
        tip = repository.commit_file(tip, path, content, f"Update {path}\n\nFrom {results.commit}.")
    repository.reset(BRANCH, tip)
    values = {
        "commit": results.commit,
        "changes": changes[:MAX_CHANGES_SHOWN],
        "left_out": len(changes[MAX_CHANGES_SHOWN:]),
    }
    body = templates.render(lambda own: render("expected.md.j2", own, **values))
    if existing:
        repository.edit_pull(existing.number, body=body)
    else:
        repository.create_pull(BRANCH, TITLE, body)
