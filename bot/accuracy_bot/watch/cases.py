"""The results of a watch: one case for each compiled function."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accuracy_bot.judge.compare import compare, policy_of, reason_for
from accuracy_bot.judge.result import Comparison
from accuracy_bot.records.config import WATCHED, Config, load_config
from accuracy_bot.records.results import Attempt, Planned, Policy, Results
from accuracy_bot.records.results_file import load_results
from accuracy_bot.records.settings import Case, Settings
from accuracy_bot.runner import watched
from accuracy_bot.runner.attempts import new_attempt
from accuracy_bot.runner.checkout import Checkout, find_config
from accuracy_bot.runner.plan import Task
from accuracy_bot.wire.watching import GraphNews

# The case that says so if the command fails, or compiles nothing.
WHOLE = "the command"


@dataclass(frozen=True)
class Watch:
    command: str
    commit: str | None
    config: Config
    baseline: Results | None

    @classmethod
    def here(cls, command: str, baseline: Path | None) -> "Watch":
        config = find_config()
        return cls(
            command,
            Checkout.here().commit,
            load_config(config) if config else Config(),
            load_results(baseline) if baseline else None,
        )

    def results(self, news: Sequence[GraphNews], failure: str | None = None) -> Results:
        functions = watched.grouped(news, "function")
        attempts = [self._attempt(name, functions[name]) for name in sorted(functions)]
        if failure or not news:
            whole = self._attempt(WHOLE, [], failure)
            attempts.append(whole.model_copy(update={"blind_spots": whole.blind_spots[:1]}))
        policy = policy_of(self.config)
        return Results(
            scope="profiles",
            commit=self.commit,
            policy=None if policy == Policy() else policy,
            plan=[Planned(case=each.case) for each in attempts],
            attempts=attempts,
        )

    def judge(self, results: Results) -> Comparison:
        return compare(results, self.baseline)

    def _attempt(self, name: str, news: list[GraphNews], failure: str | None = None) -> Attempt:
        # An accelerator, if any of its graphs used one.
        placed = max((e for e in news if e.environment), key=lambda e: e.device, default=None)
        target = placed and (self.config.target or placed.environment["device"])
        case = Case(model=name, profile=WATCHED, target=target, device=placed and placed.device)
        limits, reason = self.config.limits_for(case), reason_for(case, self.config, "accept")
        fields = watched.fields_for(news, self.command, failure)
        return new_attempt(Task(case, Settings(), limits, reason), self.commit, **fields)
