"""What one CSV row or one stretch of a log says about a model."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal, get_args

from accuracy_bot.harness.labels import Labels
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Expected
from accuracy_bot.records.settings import Dtype, Limits, Mode
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.statuses import Status

MAX_ENTRIES = 10_000
MAX_NAME = 200

_STATUSES: dict[str, Status] = {status.lower(): status for status in get_args(Status)}
_OTHER_SPELLINGS: dict[str, Status] = {
    "eager_variation": "eager_two_runs_differ",
    "fail_to_run_at_batch": "fail_to_run",
    "fail_batch_invariance_at": "not_bitwise_equivalent",
}


@dataclass(slots=True)
class Entry:
    """None means that the file does not say."""

    model: str | None = None
    device: str | None = None
    mode: Mode | None = None
    # "other" is one that the file names and no run has. The labels say which.
    dtype: Dtype | Literal["other"] | None = None
    status: Status | None = None
    tensors: list[Figures] = field(default_factory=list)
    limits: Limits | None = None
    no_reference: bool = False
    eager_runs_differ: bool = False
    graph_breaks: int | None = None
    error: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # A digest of the content of the files that this came from.
    origin: str = ""
    expected: Expected | None = None
    # A checker names the model and gives no status.
    unmeasured: Literal["missing", "expected_to_fail"] | None = None
    # How many graphs Dynamo captured, and how often it fell back to eager.
    graphs: int | None = None
    fallbacks: int | None = None
    suite: str | None = None
    # What the file itself says. The fields above may also come from options and guesses.
    labels: Labels = field(default_factory=Labels)
    variant: str | None = None
    # A digest of the headings above it that give no label.
    section: str = ""

    def label(self, labels: Labels) -> "Entry":
        """Fill in what is not known yet."""
        self.labels = self.labels.over(labels)
        self.suite = self.suite or labels.suite
        self.mode, self.dtype = self.mode or labels.mode, self.dtype or labels.dtype
        return self

    @property
    def dtype_name(self) -> str | None:
        return self.labels.other_dtype if self.dtype == "other" else self.dtype

    @property
    def outcome(self) -> Status:
        """The stated status, or what it means that a log stops before one."""
        if self.status:
            return self.status
        if self.eager_runs_differ:
            return "eager_two_runs_differ"
        return "fail_accuracy" if self.tensors else "worker_fail"


def parse_status(text: str) -> Status | None:
    word = "_".join(unicodedata.normalize("NFKC", text).lower().replace("-", " ").split())
    return _STATUSES.get(word) or _OTHER_SPELLINGS.get(re.sub(r"_\d{1,9}$", "", word))


def mode_in_name(source: str) -> Mode | None:
    """The mode in a name such as `inductor_timm_training.csv`."""
    words = re.findall("[a-z]+", PurePath(source).name.lower())
    modes: list[Mode] = [mode for mode in get_args(Mode) if mode in words]
    return modes[0] if len(modes) == 1 else None


def check_count(count: int, source: str) -> None:
    if count > MAX_ENTRIES:
        raise InputError(
            f"{source}: takes the import past the limit of {MAX_ENTRIES:,} results. "
            "Import one job at a time."
        )
