"""Real measurements, and what the judge says of each against several baselines.

`python -m tests.judge.replay.corpus FOLDER...` cuts the results files in those folders into the
corpus of their format. `make replay-corpus` measures them first.
"""

import json
import lzma
import re
import sys
from collections import defaultdict
from itertools import chain
from pathlib import Path

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.results import CloseLook, Policy, Results
from accuracy_bot.records.results_file import parse_results
from accuracy_bot.records.tensors import TensorTable

FOLDER = Path(__file__).parent
EXPECTED = Path(__file__).with_name("expected.txt")
UNREAD_FIELDS = ("commit", "created", "environment", "log", "seconds", "torch_seconds")
UNREAD_FIGURES = ("max_abs_diff", "mean_abs_diff")
DIGITS = 5


def load():
    """Each case's attempts, by its name."""
    files = sorted(FOLDER.glob("format-*.json.xz"))
    parts = (parse_results(lzma.decompress(each.read_bytes()), each.name) for each in files)
    return {case.profile: found for each in parts for case, found in each.by_case().items()}


def replay(cases):
    """A line for each case and baseline. `rule: pytorch` follows where it changes anything."""
    kin = defaultdict(dict)
    for name, attempts in cases.items():
        case = attempts[0].case.model_copy(update={"profile": None})
        kin[case, attempts[0].settings.optimizer][name] = changed(attempts, case=case)
    for group in kin.values():
        sound = next((each for each in group.values() if is_sound(each)), [])
        previous = []
        for name, here in group.items():
            yield name
            for label, (run, main) in pairs(here, sound, previous).items():
                said = dict.fromkeys(judged(run, main, rule) for rule in ("strict", "pytorch"))
                yield f"  {label}: {' | '.join(said)}"
            previous = here


def pairs(here, sound, previous):
    found = {"alone": (here, []), "after itself": (here, [summarise(each) for each in here])}
    if sound and sound is not here:
        found["after a sound one"] = here, sound
        found["after its summary"] = here, [summarise(each) for each in sound]
        found["after no close look"] = here, changed(sound, close_look=None)
        found["after half a close look"] = here, [cut_short(each) for each in sound]
        found["cut short"] = [cut_short(each) for each in here], sound
        found["undone"] = sound, here
    if previous and previous is not sound:
        found["after the one above"] = here, previous
    return found


def judged(here, main, rule):
    run = Results(attempts=here, policy=Policy(rule=rule))
    (result,) = compare(run, Results(attempts=main) if main else None).cases
    advice = result.suggestion.limits if result.suggestion else getattr(result.advice, "reason", "")
    words = [result.verdict, result.change, result.finding and result.finding.kind]
    words += [result.waived and "waived", result.unchecked and result.unchecked.kind]
    return " ".join(filter(None, [*words, advice and f"({advice})"]))


def is_sound(attempts):
    return judged(attempts, [], "strict") == "pass no_baseline"


def changed(attempts, **fields):
    return [each.model_copy(update=fields) for each in attempts]


def cut_short(attempt):
    """As if the worker had run out of time in its close look."""
    if attempt.close_look is None:
        return attempt
    look = CloseLook(unfinished=[{"check": "judged", "reason": "No time."}])
    tensors = TensorTable(each._replace(least_ratio=None) for each in attempt.tensors)
    return attempt.model_copy(update={"close_look": look, "tensors": tensors})


def cut(value):
    """Without this machine's paths, and without the digits and figures that nothing reads."""
    if isinstance(value, dict):
        return {key: cut(each) for key, each in value.items() if key not in UNREAD_FIGURES}
    if isinstance(value, list):
        return [cut(each) for each in value]
    if isinstance(value, str):
        return re.sub(r"(?<![\w.])/(?:[\w.+@-]+/)+", "", value)[:300]
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value


def name_of(attempt):
    """What tells a case from its kin. The detection benchmark's setup files end with the fault."""
    settings = attempt.settings.model_dump(exclude_defaults=True, exclude={"weights", "setup"})
    settings |= attempt.limits.model_dump(exclude_defaults=True, exclude={"tolerance"})
    words = [attempt.case.model, *(f"{key}={value}" for key, value in settings.items())]
    if Path(attempt.settings.setup or "").name.startswith("fault_"):
        words.append(Path(attempt.settings.setup).read_text().splitlines()[-1])
    return cut(" ".join(words))


def build(folders):
    """Attempts stay in the format that they were measured in."""
    cases, formats = {}, set()
    for file in sorted(chain.from_iterable(Path(each).glob("*.json") for each in folders)):
        stored = json.loads(file.read_bytes())
        formats.add(stored["format"])
        by_id = {each["id"]: each for each in stored["attempts"]}
        for attempts in parse_results(file.read_bytes(), str(file)).by_case().values():
            if attempts and not attempts[0].limits.skip:
                name = f"{name_of(attempts[0])} ({file.parent.name.removesuffix('0')})"
                while name in cases:
                    name += " again"
                cases[name] = [by_id[each.id] for each in attempts]
    kept = []
    for name in sorted(cases):
        for attempt in cases[name]:
            attempt["case"] |= {"profile": name, "target": "cpu"}
            attempt["id"] = str(len(kept))
            kept.append(cut({key: attempt[key] for key in attempt if key not in UNREAD_FIELDS}))
    (number,) = formats
    text = json.dumps({"format": number, "attempts": kept}, separators=(",", ":"))
    size = (FOLDER / f"format-{number}.json.xz").write_bytes(lzma.compress(text.encode()))
    print(f"{len(cases)} cases, in {size:,} bytes.")


if __name__ == "__main__":
    build(sys.argv[1:])
