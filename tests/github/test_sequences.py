"""Seeded sequences of what happens to a pull request, in any order and with GitHub at its worst."""

import random
from dataclasses import dataclass
from functools import partial
from itertools import product

import pytest

from accuracy_bot.github.client.artifacts import artifact_name
from accuracy_bot.records.server_errors import Outage
from tests.builders import case, crashed, passing, results
from tests.github.fake.hub import Fault
from tests.github.stage import MODELS, Said, zipped

ICONS = {"success": "✅", "failure": "❌", "error": "⚠️"}
WEIGHTS = {
    "push": 2,
    "run_again": 2,
    "add_a_label": 1,
    "open_a_duplicate": 1,
    "comment": 3,
    "rerun_all_jobs": 5,
    "rerun_failed_jobs": 1,
    "finish": 6,
    "cancel": 2,
    "delete_an_artifact": 2,
    "lag": 3,
    "break_the_server": 3,
    "deliver": 5,
    "settle": 3,
}
LOSSES = ("expire", "expire_the_statuses", "delete_a_run", "delete_a_crash", "delete_a_crash")


@dataclass(frozen=True)
class Measurement:
    commit: str
    run: int
    artifact: int
    model: str
    target: str
    has_crashed: bool

    @property
    def key(self):
        return self.commit, self.model, self.target


def on(target, attempt):
    return attempt.model_copy(update={"case": case(attempt.case.model, target=target)})


class World:
    def __init__(self, stage, seed):
        self.stage, self.hub, self.random = stage, stage.hub, random.Random(seed)
        # Every other ten of the worlds have two targets, and lose far more.
        self.is_harsh = seed // 10 % 2 == 1
        self.targets = ("H100", "MI300") if self.is_harsh else ("H100",)
        self.hub.push("main")
        stage.record(*self._suite())
        self.branch = f"change-{seed}"
        self.pulls = [stage.open_pull(self.branch)]
        # Each run that measures, with its comment if a comment started it.
        self.runs = []
        # The jobs that wait for a hosted runner, and all that was ever measured, in order.
        self.jobs, self.truth = [], []
        self.run_again()

    def play(self):
        for name in self.random.choices([*WEIGHTS], [*WEIGHTS.values()], k=12):
            print(name)
            getattr(self, name)()
            if self.is_harsh and self.random.random() < 0.3:
                if self.random.random() < 0.6:
                    self.settle()
                print(loss := self.random.choice(LOSSES))
                getattr(self, loss)()
                # GitHub sends no event for a loss, so something else has to bring a report.
                self.add_a_label()
        self.settle()
        # Whatever was lost, there is a way out.
        if not self._crashes(self.stage.head(self.pulls[0]), alive=True):
            self.stage.say(self.pulls[0], "@bot rerun accuracy").finish(*self._suite())
            assert self.stage.seen(self.pulls[0])[0] == "success"

    def push(self):
        for run, said in self._running():
            if run["head_branch"] == self.branch and not said:
                self._end(run, None, "cancelled")
        self.hub.push(self.branch)
        self._start(self.pulls[0])

    def run_again(self):
        self._start(self.random.choice(self.pulls))

    def add_a_label(self):
        run = self.hub.start_run("accuracy.yml", "pull_request", self.pulls[0])
        self._notify(run, "requested")
        self.hub.upload(run["id"], "accuracy-skipped-attempt-1", b"")
        self._notify(self.stage.end(run), "completed")

    def open_a_duplicate(self):
        if len(self.pulls) == 1:
            self.hub.git("update-ref", f"refs/heads/{self.branch}-b", self.hub.tip(self.branch))
            self.pulls.append(self.hub.open_pull(f"{self.branch}-b"))
            self._start(self.pulls[1])

    def comment(self):
        words = self.random.choice(["", "failed", *MODELS])
        number = self.random.choice(self.pulls)
        comment = self.hub.add_comment(number, "maintainer", f"@bot rerun accuracy {words}")
        event = {"action": "created", "issue": self.hub.issues[number], "comment": comment}
        self._plan(self.hub.start_run("accuracy-command.yml", "issue_comment"), event)

    def rerun_all_jobs(self):
        self._restart(all_jobs=True)

    def rerun_failed_jobs(self):
        self._restart(all_jobs=False)

    def finish(self):
        if running := self._running():
            self._end(
                *self.random.choice(running), self.random.choice(["success"] * 5 + ["failure"])
            )

    def cancel(self):
        if running := self._running():
            self._end(*self.random.choice(running), "cancelled")

    def delete_an_artifact(self):
        if alive := [each.artifact for each in self.truth if self._is_alive(each)]:
            del self.hub.artifacts[self.random.choice(alive)]

    def delete_a_crash(self):
        if crashes := self._crashes(self.stage.head(self.pulls[0]), alive=True):
            del self.hub.artifacts[self.random.choice(crashes).artifact]

    def delete_a_run(self):
        if ended := [run["id"] for run, _ in self.runs if self._can_restart(run)]:
            self.hub.delete_run(self.random.choice(ended))

    def expire(self):
        """Everything up to some artifact or status of this pull request."""
        made = [self.hub.artifacts[each.artifact][1] for each in self.truth if self._is_alive(each)]
        made += [each for sha, each in self.hub.statuses if sha == self.stage.head(self.pulls[0])]
        if made:
            self.hub.expire(self.random.choice(made)["created_at"])

    def expire_the_statuses(self):
        self.hub.expire(kinds=["statuses"])

    def lag(self):
        run, _ = self.random.choice(self.runs[-2:])
        self.hub.index[run["id"]] = self.random.choice([None, dict(run)])

    def break_the_server(self):
        verb, part = self.random.choice(
            [("GET", part) for part in ("/runs", "/artifacts", "/storage/", "/statuses", "/pulls")]
            + [("POST", "/statuses"), ("POST", "/comments"), ("PATCH", "/comments")]
        )
        times, after = self.random.choice([1, 2, 5, 10]), self.random.random() < 0.5
        self.hub.faults.append(Fault(verb, part, self.random.choice([502, 0]), times, after))

    def deliver(self):
        if self.jobs:
            job = self.jobs.pop(self.random.randrange(len(self.jobs)))
            try:
                job()
            except Outage:
                # Its error says to run it again.
                self.jobs.append(job)

    def settle(self):
        while self.jobs or self._running():
            self.random.choice([self.finish, self.deliver])()
        self.hub.faults.clear()
        for number in self.pulls:
            self._check(number)

    def _check(self, number):
        head = self.stage.head(number)
        if not self.hub.states(head):
            # They have expired since the last report, and that blocks a merge.
            return
        state, comment = self.stage.seen(number)
        if self._crashes(head, alive=True):
            assert state == "failure", comment
        if state == "success":
            measured = {(each.model, each.target) for each in self.truth if each.commit == head}
            assert measured == set(product(MODELS, self.targets)), comment
            assert all(map(self._is_answered, self._crashes(head, alive=False))), comment
        source = head, self.hub.pulls[number][0]
        if all((run["head_sha"], run["head_branch"]) != source for run in self.hub.runs.values()):
            # Once its runs are gone, another pull request's report does not know of this one.
            return
        assert f"`{head[:7]}`" in comment
        is_explained = f"It is {state} because of that one" in comment and state != "success"
        assert f"### {ICONS[state]}" in comment or is_explained, (state, comment)

    def _crashes(self, commit, alive):
        crashes = (each for each in self.truth if each.has_crashed and each.commit == commit)
        return [each for each in crashes if self._is_alive(each) == alive]

    def _is_alive(self, measured):
        return measured.artifact in self.hub.artifacts

    def _is_answered(self, crash):
        """Once a crash's results are gone, only a later and separate run of its case will do."""
        later = self.truth[self.truth.index(crash) :]
        same = (each for each in later if each.key == crash.key)
        return any(each.run != crash.run and not each.has_crashed for each in same)

    def _running(self):
        return [(run, said) for run, said in self.runs if run["status"] != "completed"]

    def _notify(self, run, action):
        self.jobs.append(partial(self.stage.report, dict(run), action))

    def _start(self, number):
        run = self.hub.start_run("accuracy.yml", "pull_request", number)
        self.runs.append((run, None))
        self._notify(run, "requested")

    def _plan(self, run, event):
        self.runs = [each for each in self.runs if each[0] is not run]
        while True:
            try:
                said = Said(self.stage, run, event, self.stage.step("command", run, "plan", event))
                break
            except Outage:
                self.hub.restart(self.stage.end(run, conclusion="failure"), all_jobs=False)
        if said.plan:
            self.runs.append((run, said))
        else:
            self.stage.end(run)

    def _can_restart(self, run):
        return run["status"] == "completed" and run["id"] in self.hub.runs

    def _restart(self, all_jobs):
        ended = [each for each in self.runs if self._can_restart(each[0])]
        ended = [each for each in ended if all_jobs or each[0]["conclusion"] != "success"]
        if ended:
            run, said = self.random.choice(ended[-3:])
            self.hub.restart(run, all_jobs)
            if not said:
                self._notify(run, "in_progress")
            elif all_jobs:
                self._plan(run, said.event)

    def _suite(self):
        return [
            results(*(on(target, passing(model)) for model in MODELS), scope="suite")
            for target in self.targets
        ]

    def _measure(self, run, said, target, conclusion):
        commit = said.plan["commit"] if said else run["head_sha"]
        named = said.plan["models"] if said else []
        models = named or MODELS
        reached = [m for m in models if conclusion == "success" or self.random.random() < 0.4]
        attempts = [(crashed if self.random.random() < 0.15 else passing)(m) for m in reached]
        attempts = [on(target, each) for each in attempts]
        if attempts or self.random.random() < 0.5:
            planned = [case(model, target=target) for model in models]
            part = results(*attempts, missing=planned, scope="cases" if named else "suite")
            name = artifact_name(f"measure-{target}", run["run_attempt"])
            made = self.hub.upload(run["id"], name, zipped(part, commit, targets=len(self.targets)))
            self.truth += [
                Measurement(commit, run["id"], made["id"], a.case.model, target, bool(a.error))
                for a in attempts
            ]

    def _end(self, run, said, conclusion):
        for target in self.targets:
            self._measure(run, said, target, conclusion)
        while said:
            try:
                said.finish(conclusion=conclusion)
                return
            except Outage:
                self.hub.restart(self.stage.end(run, conclusion="failure"), all_jobs=False)
        self._notify(self.stage.end(run, conclusion=conclusion), "completed")


def play(stage, seeds, monkeypatch):
    # A run that the bot stops still ends by its own steps, which `World` plays.
    monkeypatch.setattr(
        "accuracy_bot.github.client.repository.Repository.cancel", lambda *_: None, raising=False
    )
    for seed in seeds:
        print(f"Seed {seed}")
        World(stage, seed).play()


# In 187, a duplicate's only report comes while the other branch runs again.
@pytest.mark.parametrize("seeds", [[0, 187], [10, 11]])
def test_a_few_sequences(stage, monkeypatch, seeds):
    play(stage, seeds, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 10))
def test_300_sequences(stage, monkeypatch, first):
    play(stage, range(first, first + 10), monkeypatch)
