"""`accuracy-bot baseline`: the baseline store, in a local folder."""

from pathlib import Path
from typing import Annotated

import typer

from accuracy_bot.cli.output import aside_from, output_name
from accuracy_bot.judge.case import judge_against
from accuracy_bot.judge.status import as_on_main
from accuracy_bot.records.files import check_not_stdout
from accuracy_bot.records.results_file import check_replaceable, save_results
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.wording import count
from accuracy_bot.store.baseline import add_to_folder, get_from_folder, open_folder
from accuracy_bot.store.store import KEEP_FIGURES

app = typer.Typer(help="Keep main's results in a folder, by commit.", no_args_is_help=True)
StoreOption = Annotated[Path, typer.Option(metavar="DIR", help="The store's folder.")]


@app.command()
def add(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="One commit's results. Shards merge.")
    ],
    store: StoreOption,
    commit: Annotated[
        str | None, typer.Option(metavar="REV", help="Default: the commit that the results name.")
    ] = None,
    keep_figures: Annotated[
        int, typer.Option(metavar="N", min=1, help="Commits that keep every tensor's figures.")
    ] = KEEP_FIGURES,
) -> None:
    """Record results. Adding the same ones again changes nothing."""
    check_not_stdout("--store", store)
    results = add_to_folder(files, store, commit, keep_figures)
    cases = count(len({attempt.case for attempt in results.attempts}), "case")
    print(one_line(f"Recorded {cases} for {results.commit} in {store}."))


@app.command()
def get(
    store: StoreOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The results file to write.")],
    commit: Annotated[
        str | None,
        typer.Option(metavar="REV", help="This or its nearest ancestor. Default: the latest."),
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="LABEL", help="Only this target.")] = None,
) -> None:
    """Write a baseline, for the --baseline of `run` and `report`."""
    check_replaceable(out)
    baseline = get_from_folder(store, commit, target)
    save_results(baseline.results, out)
    older = f" Older commits fill in {count(len(baseline.borrowed), 'case')}."
    message = f"Wrote the baseline of {baseline.entry.commit} to {output_name(out)}."
    with aside_from(out):
        print(one_line(message + (older if baseline.borrowed else "")))


@app.command("list")
def list_(
    store: StoreOption,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many commits.")] = 20,
) -> None:
    """Show the recorded commits, newest first."""
    opened, entries = open_folder(store)
    for entry in entries[:limit]:
        (results,) = opened.load([entry])
        cases = results.by_case()
        outcomes = [as_on_main(attempts) for attempts in cases.values()]
        judged = [judge_against(each, None, results.policy) for each in outcomes if each]
        passes = sum(not (each.has_failed or each.unchecked) for each in judged)
        absent = outcomes.count(None)
        targets = ", ".join(sorted({case.target or "unknown target" for case in cases}))
        tally = f"{passes} pass, {len(cases) - passes - absent} fail, {absent} not measured"
        print(
            f"{entry.commit[:12]}  {entry.committed:%Y-%m-%d %H:%M}  {tally}  {one_line(targets)}"
        )
