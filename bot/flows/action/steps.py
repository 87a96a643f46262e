"""The Action's `step` input."""

from collections.abc import Callable, Mapping

from bot.flows.action.command import command
from bot.flows.action.measure import import_, measure, plan
from bot.flows.action.publish import report
from bot.flows.action.record import record
from bot.flows.action.search import pick
from bot.flows.action.trace import trace
from bot.github.job import Job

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
