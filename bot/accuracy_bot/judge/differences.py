"""What differs between a PR's run and main's, apart from the figures."""

import json
import re
from typing import NamedTuple

from accuracy_bot.records.results import Attempt
from accuracy_bot.records.settings import Limits
from accuracy_bot.wire.switches import TORCH_SWITCHES

# Recorded for people to read, but not a cause of other figures.
_IGNORED_ENVIRONMENT = {"torch_file", "accuracy_bot"}
# Paths, addresses, generated names and sizes, which differ between two runs of one crash.
_INCIDENTAL = re.compile(r"\S*/\S*|\w*\d\w*|\btmp\w+")


class Difference(NamedTuple):
    name: str
    before: str
    after: str


def environment_differences(main: Attempt, here: Attempt) -> list[Difference]:
    """Versions and hardware, then weights and inputs. What either side lacks is unknown."""
    found = [
        Difference(name, main.environment[name], value)
        for name, value in here.environment.items()
        if name not in _IGNORED_ENVIRONMENT and main.environment.get(name, value) != value
    ]
    hashes = {
        "weights": (main.weights_hash, here.weights_hash),
        "inputs": (main.inputs_hash, here.inputs_hash),
    }
    found += [
        Difference(name, "", "changed")
        for name, (before, after) in hashes.items()
        if before and after and before != after
    ]
    return found


def has_other_install(before: Attempt, after: Attempt, commit: str | None = None) -> bool:
    """Whether a version or a driver differs. A torch that was built from `commit` is the code."""
    is_built = commit is not None and after.environment.get("torch_commit") == commit
    ignored = ("weights", "inputs", *TORCH_SWITCHES, *("torch", "torch_commit") * is_built)
    return any(each.name not in ignored for each in environment_differences(before, after))


def setting_differences(main: Attempt, here: Attempt) -> list[Difference]:
    if main.settings is None or here.settings is None:
        return []
    before, after = (
        settings.model_dump(exclude={"inductor_options"})
        | settings.inductor_options
        | {"the model's own compile": attempt.own_backend}
        for attempt, settings in ((main, main.settings), (here, here.settings))
    )
    return [
        Difference(name, _show(before.get(name)), _show(after.get(name)))
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def loosened_limits(before: Limits, after: Limits) -> list[Difference]:
    found = []
    for name in Limits.model_fields:
        old, new = getattr(before, name), getattr(after, name)
        if new > old if name == "tolerance" else new and new != old:
            found.append(Difference(name, _show(old), _show(new)))
    return found


def gist(error: str) -> str:
    return _INCIDENTAL.sub("", error)


def _show(value: object) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value)
