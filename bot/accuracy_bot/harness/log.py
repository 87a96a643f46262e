"""Reads a CI log of PyTorch's harness, one line at a time."""

import hashlib
import os
import re
from collections.abc import Iterable

from accuracy_bot.harness import log_lines
from accuracy_bot.harness.checker import Checked, add_checked, add_unshown, parse_checked
from accuracy_bot.harness.entry import Entry, check_count, parse_status
from accuracy_bot.harness.labels import (
    HEADING_MARKS,
    HEADING_WORDS,
    Labels,
    below,
    next_section,
    parse_heading,
    parse_label,
)
from accuracy_bot.harness.log_lines import Command, Start
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.settings import Mode
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.masking import HELD_BACK, Secrets
from accuracy_bot.wire.statuses import COMPARED, PASSING, Status

MAX_WRAPPED_LINES = 8
MAX_ERROR_CHARACTERS = 500
# Nearly every line of a large log has none of these words, and is passed over quickly.
_WORDS = (
    *("pass", "fail", "eager_", "oom", "timeout", "bitwise", "rmse", "fp64", "similarity"),
    *("error", "exception", "unsupported", "segmentation", "core dumped", "mismatch", "warning: "),
    *("train", "eval ", "accuracy", "--performance", "exit code", "x same", "x p=", "ok at "),
    *("graph break", "graph_breaks", "dynamo produced", "loading model", "summary"),
    *("export ", "unset ", "source ", " activate ", " install "),
)
_WORDS_OR_LABELS = (*_WORDS, *HEADING_WORDS, *HEADING_MARKS)


def read_log(lines: Iterable[str], source: str) -> list[Entry]:
    """Every model that the log starts, and every failure that it shows without a name."""
    reader = _Reader(source)
    digest = hashlib.sha256()
    for line in lines:
        lower = line.lower().rstrip()
        digest.update(lower.encode(errors="replace"))
        if reader.wrapped or lower.endswith("x") or _may_matter(lower):
            reader.read(line)
    entries = reader.finish()
    for entry in entries:
        entry.origin = digest.hexdigest()
    return entries


def _may_matter(lower: str) -> bool:
    # Generated code and tracebacks are full of dtypes, and are no headings.
    is_code = "torch." in lower or "torch/" in lower
    return any(map(lower.__contains__, _WORDS if is_code else _WORDS_OR_LABELS))


def has_results(lines: Iterable[str]) -> bool:
    reader = _Reader("")
    for line in lines:
        reader.read(line)
    return bool(reader.entries or reader.wrapped or reader.checked)


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.secrets = Secrets(os.environ)
        self.entries: list[Entry] = []
        # The entry that has no status yet, and how far its first line was indented.
        self.open: Entry | None = None
        self.indent = 0
        # An RMSE line that the next lines may go on with.
        self.wrapped = ""
        self.wrapped_lines = 0
        self.command = Command()
        self.command_is_unused = self.flags_are_unknown = False
        # The ids of the entries that seem to be of a performance run.
        self.benchmarks: set[int] = set()
        self.checked: dict[Checked, None] = {}
        # What the headings say of the runs that follow, and of a checker's lines.
        self.heading = self.summary = Labels()
        self.section = ""
        # The shell's commands that have changed the environment.
        self.environment = ""
        # Whether summaries come after the runs that they are about. The first one tells.
        self.summaries_trail: bool | None = None
        # The most failed models that a summary counts, under each heading.
        self.counted: dict[Labels, int] = {}
        # Between two models: whether the next is being loaded, and the last exception.
        self.is_loading = False
        self.loose_error: str | None = None
        # The header of a CSV that the log prints.
        self.columns: list[str] = []
        self.latest: dict[str, Entry] = {}
        self.count = 0
        self.saw_passing_tensor = False

    def read(self, line: str) -> None:
        indented = log_lines.without_prefix(line)
        text = indented.strip()
        indent = len(indented) - len(indented.lstrip())
        self.is_loading |= self.open is None and text.lower().startswith("loading model")
        if match := log_lines.FAILURE_COUNT.search(text):
            count = int(match[1] or match[2])
            self.counted[self.summary] = max(self.counted.get(self.summary, 0), count)
        if start := log_lines.parse_start(indented.lstrip()):
            self._start(start, indent)
            text = start.rest.strip()
            # Older versions end this line with the status. Newer ones may end it with a tag.
            if status := parse_status(re.split(r"\s{2,}", text)[-1]):
                self._close(status)
                return
        if self._read_event(text, indent):
            return
        self.section = next_section(self.section, f"# {text}" if "##[group]" in line else text)
        if self.wrapped:
            self.wrapped = log_lines.unwrap(self.wrapped, text)
            self.wrapped_lines += bool(text)
            if self.wrapped_lines >= MAX_WRAPPED_LINES:
                self._end_rmse()

    def finish(self) -> list[Entry]:
        self._end_process()
        self.entries = [
            entry
            for entry in self.entries
            if id(entry) not in self.benchmarks or entry.outcome in COMPARED
        ]
        counted = max(self.counted.pop(Labels(), 0), sum(self.counted.values()))
        self.entries = add_unshown(add_checked(self.entries, list(self.checked)), counted)
        if not self.entries and not self.saw_passing_tensor:
            raise InputError(
                f"{self.source}: holds no accuracy results. A log needs a line such as `cuda train "
                "resnet18` or `RMSE (res-fp64): ...`, and a CSV the columns `name` and `accuracy`."
            )
        return self.entries

    def _read_event(self, text: str, indent: int) -> bool:
        lower = text.lower()
        after_progress_bar = text.rpartition("it/s]")[2]
        if len(after_progress_bar) < 60 and (status := parse_status(after_progress_bar)):
            # An indented `pass` is Python source, in a traceback or in generated code.
            if status == "pass" and indent > self.indent:
                return False
            self._close(status)
        elif "ok at " in lower and log_lines.PASSING_TENSOR.search(text):
            self._end_rmse()
            self.saw_passing_tensor = True
            self.wrapped = "ok at" + log_lines.unwrap("", text)
        elif "rmse" in lower or "res-fp64" in lower:
            is_its_rest = "rmse" not in lower or lower.startswith("rmse")
            if self.wrapped and "res-fp64" not in self.wrapped and is_its_rest:
                return False
            self._end_rmse()
            self.wrapped = log_lines.unwrap("", text)
        elif command := log_lines.parse_command(text):
            self._use(command)
        elif log_lines.CHANGES_ENVIRONMENT.match(text) and not (self.open and indent > self.indent):
            self.environment = f"{self.environment[-2000:]} {text[:500]}"
            return False
        elif "run failed with return code" in lower:
            self._end_rmse()
            entry = self._current()
            entry.error = "\n".join(filter(None, [entry.error, self._error(text)]))
            self._close("worker_fail")
        elif "process completed with exit code" in lower:
            self._end_process()
        elif self.open and self.open.model and log_lines.SPEEDUP.search(text):
            self.benchmarks.add(id(self.open))
            self._leave()
        elif checked := parse_checked(text, self.summary):
            self._leave()
            self.checked |= dict.fromkeys(checked)
            check_count(len(self.checked), self.source)
        elif lower.strip("=#*- ").startswith("summary of only failed"):
            # Intel's script ends by repeating its summaries' lines without their headings.
            self.summary = Labels()
        elif self._read_evidence(text, lower):
            return True
        # What is indented within a run is Python source.
        elif not (self.open and indent > self.indent) and (heading := parse_heading(text)):
            self._read_heading(heading, is_summary="summary" in lower)
        else:
            return False
        return True

    def _read_heading(self, heading: Labels, is_summary: bool) -> None:
        self._end_rmse()
        self.summary = below(self.summary, heading)
        if is_summary and self.summaries_trail is None:
            self.summaries_trail = bool(self.entries)
        if not (is_summary and self.summaries_trail):
            self.heading = below(self.heading, heading)
            if heading.dtype and self.command.dtype not in (None, heading.dtype):
                self.command = Command(self.command.is_accuracy)

    def _read_evidence(self, text: str, lower: str) -> bool:
        if match := log_lines.KEY.search(text):
            self._end_rmse()
            tensors = self._current().tensors
            # For nested outputs, the lines after the first name the enclosing keys.
            if not tensors:
                self._add_tensor(Figures(match[1].strip()))
            elif not tensors[-1].name:
                tensors[-1] = tensors[-1]._replace(name=match[1].strip())
        elif match := log_lines.SIMILARITY.search(text):
            self._end_rmse()
            self._add_tensor(Figures("", cosine=float(match[1]))).no_reference = True
        elif match := log_lines.OTHER_MISMATCH.search(text):
            self._end_rmse()
            is_dtype = match[1].lower().startswith("dtype mismatch")
            entry = self._add_tensor(Figures("", mismatch=match[1] if is_dtype else None))
            entry.error = match[1]
            # Only the two eager runs are compared with no tolerance.
            entry.eager_runs_differ |= lower.endswith("tol=0")
        elif match := log_lines.NO_REFERENCE.search(text):
            # A name with no full stop after it may be cut short.
            if match["model"] and (match["whole"] or not (self.open and self.open.model)):
                self._name(match["model"])
            if self.open:
                self.open.no_reference = True
        elif log_lines.EXCEPTION.match(text):
            return self._read_exception(self._error(text))
        else:
            return self._read_counts(text)
        return True

    def _name(self, model: str) -> None:
        """The harness says this before it compares, so a failure above it is another run's."""
        self._end_rmse()
        entry = self.open
        is_same = entry and (entry.model or model).casefold() == model.casefold()
        if entry and is_same and (entry.device or not entry.tensors):
            entry.model = entry.model or model
            self.latest[entry.model] = entry
            return
        self._leave()
        self.command_is_unused = False
        self.latest[model] = self._current(self._labels(None, None))
        self.latest[model].model = model

    def _labels(self, device: str | None, mode: Mode | None) -> Labels:
        command = self.command
        flags: tuple[tuple[str, str], ...]
        flags = (("flags", command.flags),) if command.suite or command.flags else ()
        if self.flags_are_unknown:
            # An untitled label keeps runs from voting together, and does not name a case.
            flags = (("", str(len(self.entries))),)
        elif started := command.launcher + self.environment:
            flags += (("", started),)
        labels = Labels(command.suite, mode, command.dtype_on(device), flags)
        is_about_it = self.heading.agrees(labels._replace(dtype=command.dtype))
        if not is_about_it:
            return labels
        return labels._replace(dtype=command.dtype).over(self.heading).over(labels)

    def _error(self, text: str) -> str:
        # Masked before it is cut, since what is left of a secret would not be recognised.
        return self.secrets.mask(text[:HELD_BACK])[:MAX_ERROR_CHARACTERS]

    def _read_exception(self, text: str) -> bool:
        if self.is_loading and log_lines.DEATH.match(text):
            self._current()
        if self.open is None:
            self.loose_error = text
        # The harness wraps whatever eager raises in an error that says nothing.
        elif not (self.open.error and text.endswith("Eager run failed")):
            self.open.error = text
        return self.open is not None

    def _read_counts(self, text: str) -> bool:
        """Those that follow a model's status, in a line of their own or in a printed CSV."""
        last, cells = self.entries[-1] if self.entries else Entry(), text.split(",")
        if match := log_lines.GRAPHS.search(text):
            last.graphs = int(match[1])
            last.graph_breaks = int(match[2]) if match[2] else last.graph_breaks
        elif {"name", "accuracy"}.issubset(cells):
            self.columns = cells
        elif len(cells) <= len(self.columns):
            return self._read_row(dict(zip(self.columns, cells, strict=False)))
        else:
            return False
        return True

    def _read_row(self, row: dict[str, str]) -> bool:
        # The row of a model that never ran is short, and has its status in the tag's column.
        status = parse_status(row.get("accuracy", "")) or parse_status(row.get("tag", ""))
        if not status or not log_lines.NAME.fullmatch(name := row.get("name", "")):
            return False
        entry = self.latest.get(name)
        if entry and re.fullmatch(r"[0-9]{1,9}", row.get("graph_breaks", "")):
            entry.graph_breaks = int(row["graph_breaks"])
        # Without a device, it is a row of an expected file.
        if "dev" in row and (not entry or (entry.status and status not in PASSING)):
            cells = (
                row.get(title, "") for title in ("category", "suite", "dtype", "precision", "mode")
            )
            labels = parse_label(" ".join(cells), "label").over(self.summary)
            self.checked[Checked(name, status, labels=labels)] = None
            check_count(len(self.checked), self.source)
        return True

    def _use(self, command: Command) -> None:
        self._leave()
        # Actions prints a step's whole script first, which does not say what ran when.
        if self.command_is_unused and command.suite != self.command.suite:
            command = command._replace(suite=None)
        self.flags_are_unknown = self.command_is_unused and (
            self.flags_are_unknown or command.flags != self.command.flags
        )
        same = {"suite": command.suite, "flags": command.flags, "launcher": command.launcher}
        differs = command._asdict() != self.command._asdict() | same
        self.command = (
            Command(suite=command.suite) if self.command_is_unused and differs else command
        )
        self.command_is_unused = True

    def _start(self, start: Start, indent: int) -> None:
        self._leave()
        self.indent, self.command_is_unused = indent, False
        self.loose_error = None
        entry = self.latest[start.model] = self._current(self._labels(start.device, start.mode))
        entry.model, entry.device = start.model, start.device

    def _current(self, labels: Labels | None = None) -> Entry:
        if self.open is None:
            self.open = Entry(error=self.loose_error, section=self.section)
            self.open.label(labels or self.heading)
            self.is_loading = False
            self.loose_error = None
            self.entries.append(self.open)
            check_count(len(self.entries), self.source)
            if not self.command.is_accuracy:
                self.benchmarks.add(id(self.open))
        return self.open

    def _add_tensor(self, tensor: Figures) -> Entry:
        # With no model's name between them, two failures are not known to be of one model.
        if self.open and self.open.model is None and self.open.tensors:
            self.open = None
        entry = self._current()
        entry.tensors.append(tensor)
        self.count += 1
        check_count(self.count, self.source)
        return entry

    def _end_rmse(self) -> None:
        text, self.wrapped, self.wrapped_lines = self.wrapped, "", 0
        if "res-fp64" in text and not text.startswith("ok at"):
            figures, limits = log_lines.parse_rmse(text)
            entry = self._add_tensor(figures)
            entry.limits = entry.limits or limits

    def _close(self, status: Status) -> None:
        self._end_rmse()
        is_repeat = bool(self.entries) and self.entries[-1].status == status
        if self.open or not (is_repeat or status in PASSING):
            self._current().status = status
            # What looked like a heading within the run was the model's own output.
            self.section = self._current().section
        self.open, self.is_loading, self.loose_error = None, False, None

    def _end_process(self) -> None:
        if self.is_loading:
            self._current()
        self._leave()

    def _leave(self) -> None:
        self._end_rmse()
        self.open = None
