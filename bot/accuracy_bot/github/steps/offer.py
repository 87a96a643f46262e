"""How much of main's results a measuring job is given."""

from pathlib import Path

from accuracy_bot.github.client.job import Job, Plan
from accuracy_bot.records.errors import BotError
from accuracy_bot.records.results import Results
from accuracy_bot.records.results_file import MAX_RESULTS_BYTES, save_results
from accuracy_bot.report.escape import text
from accuracy_bot.store.baseline import Baseline, pick_baseline
from accuracy_bot.store.store import Store

# With the summaries, they must fit in one results file.
MAX_OFFERED_BYTES = MAX_RESULTS_BYTES // 2


def write_baseline(job: Job, planned: Plan, path: Path) -> None:
    store = job.store_at(planned.store)
    recorded = {entry.commit: entry for entry in store.entries(None)}
    lineage = [recorded[commit] for commit in planned.lineage if commit in recorded]
    targets = [job.inputs.target] if job.inputs.target else []
    baseline = pick_baseline(store, lineage, targets, figures=planned.diagnose)
    if baseline is None:
        save_results(Results(), path)
    elif planned.diagnose:
        save_results(_to_diagnose(baseline.results, planned.models), path)
    else:
        save_results(baseline.results, path)
        if planned.may_reuse:
            try:
                save_results(_with_figures(store, baseline, job.inputs.target), path)
            except BotError as error:
                # The summaries hold the same durations, so the shards still agree.
                job.summarise(text(f"Main's figures are not reused. {error}"))


def _to_diagnose(main: Results, models: list[str]) -> Results:
    """Every tensor of these models, to compare with. With no hashes, none can be reused."""
    chosen = (each for each in main.attempts if each.case.model in models)
    attempts = [each.model_copy(update={"call_hashes": ()}) for each in chosen]
    return Results(commit=main.commit, attempts=attempts)


def _with_figures(store: Store, baseline: Baseline, target: str | None) -> Results:
    main = baseline.results
    # Only the worker can name an unlabelled runner. It is most likely what main ran on last.
    targets = {target} if target else {case.target for case in baseline.history[-1].by_case()}
    older = [commit for case, commit in baseline.borrowed.items() if case.target in targets]
    whole = store.load_some_figures([baseline.entry.commit, *older], targets, MAX_OFFERED_BYTES)
    attempts = [whole.get(each.id, each) for each in main.attempts]
    return main.model_copy(update={"attempts": attempts})
