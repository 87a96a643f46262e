"""The Action's `step` input."""

from collections.abc import Callable, Mapping

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.commands.command import command
from accuracy_bot.github.steps.baseline import record
from accuracy_bot.github.steps.measure import import_, measure
from accuracy_bot.github.steps.pick import pick
from accuracy_bot.github.steps.plan import plan
from accuracy_bot.github.steps.report import report
from accuracy_bot.github.steps.trace import trace

STEPS: dict[str, Callable[[Job], None]] = {
    "plan": plan,
    "measure": measure,
    "import": import_,
    "trace": trace,
    "pick": pick,
    "report": report,
    "command": command,
    "baseline": record,
}


def run_step(step: str, environment: Mapping[str, str]) -> None:
    with Job.open(environment) as job:
        STEPS[step](job)
