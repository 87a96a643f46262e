"""The experiments that a maintainer does by hand to find out why a case fails."""

import re
from functools import partial
from typing import Any

from accuracy_bot.diagnose import cause
from accuracy_bot.diagnose.cause import Excess, Experiments
from accuracy_bot.diagnose.experiments import Experimenter, Question
from accuracy_bot.diagnose.script import standalone_script
from accuracy_bot.diagnose.symptom import Symptom
from accuracy_bot.judge.status import Assessment
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.report import wording
from accuracy_bot.wire import jobs
from accuracy_bot.wire.events import Answer, Bisection, Envelope, ModuleSearch, OperatorSearch
from accuracy_bot.wire.paths import DEFAULT_VIA, PATHS
from accuracy_bot.wire.switches import SWITCHES

LADDER = ("eager", "aot_eager", "aot_eager_decomp_partition")
BISECTABLE = ("aot_eager_decomp_partition", "inductor")
ROUNDING_SWITCHES = tuple(switch.setting for switch in SWITCHES if switch.only_rounds)


class Investigation:
    def __init__(self, experimenter: Experimenter, original: Assessment, symptom: Symptom) -> None:
        self._experimenter, self._original, self._symptom = experimenter, original, symptom
        self._settings = experimenter.task.settings
        self._backend = original.attempt.own_backend or self._settings.backend
        self._evidence: list[str] = []
        self._found: dict[str, Any] = {}

    def run(self, thorough: bool) -> Diagnosis:
        """Without `thorough`, only the cheap experiments that decide the cause."""
        excess = self._excess(self._original, self._symptom.suspects, {})
        experiments = Experiments(self._original, self._symptom.suspects, excess)
        if thorough or not cause.shows_bug(experiments):
            experiments = self._try_switches(experiments)
        verdict, reason = cause.decide(experiments)
        self._find_backend()
        if thorough:
            self._locate()
        if self._experimenter.seconds_left <= 1:
            self._evidence.append("The time budget ran out, so some experiments did not run.")
        for fault in sorted(self._experimenter.machine_faults):
            self._evidence.append(f"An experiment failed since {fault.reason}. {fault.next_step}")
        if verdict != "rounding":
            self._found.pop("remedy", None)
        return Diagnosis(
            case=self._experimenter.task.case,
            cause=verdict,
            evidence=[line[:2000] for line in (reason, *self._evidence)],
            script=standalone_script(self._experimenter.task, self._symptom.for_worker),
            **self._found,
        )

    def _excess(self, judged: Assessment, suspects: Any, change: dict[str, Any]) -> Excess | None:
        if not suspects or judged.findings:
            return None
        if all(each.envelope is not None for each in suspects):
            return cause.excess(suspects, {each.name: each.envelope for each in suspects}, judged)
        answer = self._experimenter.answers({"envelope": (jobs.MeasureEnvelope, change)})[
            "envelope"
        ]
        if not isinstance(answer, Envelope):
            return None
        return cause.excess(suspects, answer.envelope, judged)

    def _try_switches(self, so_far: Experiments) -> Experiments:
        changes = self._switches()
        tried = self._experimenter.measure(changes)
        remedy = None
        for label, judged in tried.items():
            self._note(f"With {label}", judged)
            key = next(iter(changes[label]))
            is_cured = judged is not None and not self._symptom.is_in(judged)
            if is_cured and key in ROUNDING_SWITCHES and remedy is None:
                remedy, self._found["remedy"] = label, {key: changes[label][key]}
        wide, wide_excess = tried.get("float32"), None
        if wide and not cause.shows_bug(so_far):
            failing = wide.failing if wide.evidence.is_pytorchs else ()
            suspects = failing or cause.raised_tensors(wide)
            wide_excess = self._excess(wide, suspects, changes["float32"])
        return Experiments(
            so_far.original, so_far.suspects, so_far.excess, wide, wide_excess, remedy
        )

    def _switches(self) -> dict[str, dict[str, Any]]:
        settings, options = self._settings, self._settings.inductor_options
        changes: dict[str, dict[str, Any]] = {}
        if self._original.attempt.dtype not in ("float32", "float64"):
            changes["float32"] = {"dtype": "float32"}
        if self._backend != "inductor":
            return changes
        for switch in SWITCHES:
            name, option, value = switch.setting, switch.option, switch.safe_value
            applies = switch.applies(settings.mode, self._experimenter.task.case.device)
            in_use = applies and getattr(settings, name) != value
            if options.get(option) != value if option in options else in_use:
                # Also as an Inductor option, which outranks a setup file.
                change = {name: value, "inductor_options": options | {option: value}}
                changes[f"{name} {'on' if value else 'off'}"] = change
        return changes

    def _find_backend(self) -> None:
        own = self._backend
        earlier = LADDER[: LADDER.index(own)] if own in LADDER else LADDER
        plain = {"via": DEFAULT_VIA, "compile_mode": None}
        tried = self._experimenter.measure({name: plain | {"backend": name} for name in earlier})
        for name, judged in tried.items():
            self._note(f"With the backend {name}", judged)
            if judged is None:
                return
            if self._symptom.is_in(judged):
                own = name
                break
        self._found["backend"] = own
        self._evidence.append(f"The first backend that shows it is {own}.")

    def _locate(self) -> None:
        symptom, backend = self._symptom.for_worker, self._found.get("backend")
        questions: dict[str, Question] = {}
        if (
            PATHS[self._settings.via].keeps_modules
            and symptom.tensor
            and symptom.call != "optimizer"
        ):
            questions["module"] = (partial(jobs.FindModule, symptom=symptom), {})
        if backend and self._original.status != "worker_fail":
            change = {} if backend == self._backend else {"backend": backend, "compile_mode": None}
            if backend in BISECTABLE:
                questions["operator"] = (partial(jobs.Bisect, symptom=symptom), change)
            elif not (symptom.aliasing or symptom.side_effect) and symptom.call != "optimizer":
                questions["node"] = (partial(jobs.FindOperator, symptom=symptom), change)
        answers = self._experimenter.answers(questions)
        if "operator" in answers:
            self._evidence.append(self._read_bisection(answers["operator"]))
        if "node" in answers:
            self._evidence.append(self._read_operator(answers["node"]))
        if "module" in answers:
            self._evidence.append(self._read_module(answers["module"]))

    def _read_bisection(self, answer: Answer | None) -> str:
        if not isinstance(answer, Bisection):
            return "The bisector did not finish."
        if not answer.subsystem:
            return "The bisector found no single subsystem that causes it."
        subsystem, node = answer.subsystem, answer.operator
        self._found["subsystem"] = subsystem
        if not node or node == subsystem:
            return f"The bisector blames the subsystem {subsystem}."
        overload = re.fullmatch(r"<OpOverload\(op='(.+)', overload='.*'\)>", node)
        self._found["operator"] = (overload[1] if overload else node)[:500]
        return f"The bisector blames {self._found['operator']}, in the subsystem {subsystem}."

    def _read_operator(self, answer: Answer | None) -> str:
        if not isinstance(answer, OperatorSearch):
            return "The search for the operator did not finish."
        where = "In the backward pass, the" if answer.in_backward else "The"
        if answer.is_any_graph:
            return f"{where} backend is wrong even on a graph that only copies such a tensor."
        if answer.operator is None:
            return "No operator stands out when the backend's graphs are compiled again in parts."
        self._found["operator"] = answer.operator[:500]
        return f"{where} first node that the backend gets wrong is {answer.operator}."

    def _read_module(self, answer: Answer | None) -> str:
        if not isinstance(answer, ModuleSearch):
            return "The search for the module did not finish."
        if not answer.reproduced:
            return "Watching each module changes fusion, and the error went away, so none is named."
        if answer.module is None:
            return "No single module stands out: the error builds up gradually."
        self._found["module"] = answer.module[:500]
        where = "In the backward pass, the first" if answer.in_backward else "The first"
        return f"{where} module that departs from the reference is {answer.module}."

    def _note(self, experiment: str, judged: Assessment | None) -> None:
        if judged is None:
            self._evidence.append(f"{experiment}, the experiment did not finish.")
            return
        worst = judged.evidence.find(self._symptom.call, self._symptom.tensor or "")
        worst = worst or judged.worst
        ratio = wording.ratio(worst.ratio if worst else None)
        ratio = "" if ratio == wording.UNKNOWN else f", with an RMSE ratio of {ratio}"
        seen = f"the status is {judged.status}"
        if self._symptom.is_drift and judged.passed:
            seen = "it is still there" if self._symptom.is_in(judged) else "it goes away"
        self._evidence.append(f"{experiment}, {seen}{ratio}.")
