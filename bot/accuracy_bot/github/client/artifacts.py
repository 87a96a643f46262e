"""A run's results, read from its artifacts. They are untrusted, and nothing is unpacked."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Literal

from accuracy_bot.github.client.api import Api
from accuracy_bot.github.client.notes import Note
from accuracy_bot.github.client.objects import Artifact
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, check_size
from accuracy_bot.records.results import Results, merge
from accuracy_bot.records.results_file import MAX_RESULTS_BYTES, parse_results
from accuracy_bot.records.server_errors import ApiError

RESULTS_FILE = "results.json"
# Written last, so a job that was killed or that crashed does not have it.
FINISHED_FILE = "finished"
MAX_ARCHIVE_BYTES = 1024 * MIB
MAX_RUN_BYTES = 2048 * MIB
MAX_ARTIFACTS = 512
# Of one commit.
MAX_PROBES = 20
# The start of the name of what a plan uploads when it leaves nothing to measure.
SKIPPED = "accuracy-skipped"
_NAME = re.compile(r"accuracy-results-(?P<job>.+)-attempt-(?P<attempt>\d{1,6})")
_MATRIX = re.compile(r"matrix-(?P<jobs>\d{1,4})-jobs-(?P<shards>\d{1,3})-shards-.*")
_PROBE = re.compile(
    r"accuracy-(?P<kind>picked|probed)-(?P<commit>[0-9a-f]{40,64})-(?P<target>[\w.-]*)"
    r"-attempt-(?P<attempt>\d{1,6})"
)


class _Expired(InputError):
    pass


@dataclass(frozen=True)
class Stored:
    """A file in an artifact. The path is empty if the artifact lacks it."""

    run: int
    artifact: int
    path: str


@dataclass(frozen=True)
class Probe:
    """An artifact about another commit than the run's own."""

    commit: str
    # The `target` input of the job, as a name spells it. Empty if it had none.
    target: str
    attempt: int
    # A job uploads one without results before it builds, so a failed build leaves a trace.
    has_results: bool
    artifact: Artifact

    def is_on(self, target: str | None) -> bool:
        return self.target in ("", _spelled(target or ""))


@dataclass
class Uploads:
    parts: list[Results] = field(default_factory=list)
    # Why an artifact could not be used.
    unusable: list[str] = field(default_factory=list)
    unfinished: int = 0
    # The attempts of the run that have an artifact of results, usable or not.
    attempts: dict[int, Note] = field(default_factory=dict)
    # Jobs that the others' matrix has, and that have no artifact.
    absent: int = 0
    # So many are absent that no plan of their cases may be left.
    may_lack_a_target: bool = False
    was_skipped: bool = False
    # Each measurement's log and each diagnosis's script, by id.
    files: dict[str, Stored] = field(default_factory=dict)
    # Listed, and not downloaded.
    probes: list[Probe] = field(default_factory=list)


def artifact_name(job: str, attempt: int) -> str:
    return f"accuracy-results-{_spelled(job)}-attempt-{attempt}"


def matrix_file(job: str, jobs: int, shards: int) -> str:
    """An empty file in each artifact, by which those that are left tell of those that are not."""
    return f"matrix-{jobs}-jobs-{shards}-shards-{_spelled(job)}"


def probe_name(
    kind: Literal["picked", "probed"], commit: str, target: str | None, attempt: int
) -> str:
    return f"accuracy-{kind}-{commit}-{_spelled(target or '')}-attempt-{attempt}"


def _spelled(label: str) -> str:
    return re.sub("[^A-Za-z0-9_.]+", "-", label)[:200]


def read_uploads(api: Api, run_id: int, commit: str) -> Uploads:
    """Every attempt of a job adds its results, and the last says whether the job finished."""
    try:
        listed = list(api.pages(f"actions/runs/{run_id}/artifacts", "artifacts"))
    except ApiError as error:
        if error.status != 404:
            raise
        return Uploads(unusable=["the run has expired or was deleted."])
    named = [(_NAME.fullmatch(each["name"]), Artifact.model_validate(each)) for each in listed]
    ours = [(int(name["attempt"]), name["job"], each) for name, each in named if name]
    if len(ours) > MAX_ARTIFACTS:
        return Uploads(unusable=[f"it has more than {MAX_ARTIFACTS} artifacts."])
    uploads, room = Uploads(), MAX_RUN_BYTES
    for attempt, _, artifact in ours:
        before = uploads.attempts.get(attempt, Note())
        made = int(artifact.created_at.timestamp()) if artifact.created_at else 0
        uploads.attempts[attempt] = Note("seen", before.artifacts + 1, made).after(before)
    uploads.was_skipped = any(each["name"].startswith(SKIPPED) for each in listed)
    uploads.probes = [
        Probe(name["commit"], name["target"], int(name["attempt"]), name["kind"] == "probed", each)
        for _, each in named
        if (name := _PROBE.fullmatch(each.name))
    ]
    finished: dict[str, bool] = {}
    unusable: dict[str, str] = {}
    matrices: dict[str, set[str]] = {}
    for _, job, artifact in sorted(ours, key=lambda each: each[:2]):
        try:
            content, members = _download(api, artifact, min(room, MAX_RESULTS_BYTES))
            finished[job] = FINISHED_FILE in members
            for member in filter(_MATRIX.fullmatch, members):
                matrices.setdefault(member, set()).add(job)
            room -= len(content)
            uploads.parts.append(_parse(content, artifact.name, commit))
            for key, path in _paths(uploads.parts[-1], members).items():
                uploads.files[key] = Stored(run_id, artifact.id, path)
            unusable.pop(job, None)
        except _Expired as error:
            # It may have held a failure, which a later attempt of the job cannot outvote unseen.
            uploads.unusable.append(str(error))
        except InputError as error:
            unusable[job] = str(error)
    uploads.unusable += unusable.values()
    uploads.unfinished = sum(not done for job, done in finished.items() if job not in unusable)
    for member, jobs in matrices.items():
        if (found := _MATRIX.fullmatch(member)) and (absent := int(found["jobs"]) - len(jobs)) > 0:
            uploads.absent += absent
            uploads.may_lack_a_target |= absent >= int(found["shards"])
    return uploads


def read_probes(api: Api, probes: Sequence[Probe], commit: str) -> Results:
    """What they measured at a commit. One that is unusable or was cut short counts for nothing."""
    results, room = Results(commit=commit), MAX_RESULTS_BYTES
    wanted = [each.artifact for each in probes if each.has_results and each.commit == commit]
    for artifact in wanted[-MAX_PROBES:]:
        try:
            content, members = _download(api, artifact, room)
            room -= len(content)
            if FINISHED_FILE in members:
                results = merge([results, _parse(content, artifact.name, commit)])
        except InputError:
            continue
    return results


def _paths(results: Results, members: Mapping[str, int]) -> dict[str, str]:
    logs = {
        each.id: each.log if each.log and each.log in members else "" for each in results.attempts
    }
    # A diagnosis holds its script's text, and not its name.
    names = {checksum: name for name, checksum in members.items()}
    scripts = {each.id: each.script for each in results.diagnoses if each.script}
    return logs | {
        key: names.get(zlib.crc32(text.encode(errors="replace")), "")
        for key, text in scripts.items()
    }


def _download(api: Api, artifact: Artifact, limit: int) -> tuple[bytes, dict[str, int]]:
    """The results, and the checksum of each file in the archive."""
    expired = _Expired(f"{artifact.name} has expired or was deleted.")
    check_size(artifact.size_in_bytes, MAX_ARCHIVE_BYTES, artifact.name)
    with tempfile.TemporaryFile() as file:
        try:
            path = f"actions/artifacts/{artifact.id}/zip"
            api.download(path, file, MAX_ARCHIVE_BYTES, artifact.name)
        except ApiError as error:
            raise (expired if error.status in (404, 410) else error) from None
        return _unzip(file, artifact.name, limit)


def _unzip(file: IO[bytes], source: str, limit: int) -> tuple[bytes, dict[str, int]]:
    try:
        with zipfile.ZipFile(file) as archive:
            member = archive.getinfo(RESULTS_FILE)
            check_size(member.file_size, limit, source)
            # Other methods cannot be decompressed within a bound.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            members = {each.filename: each.CRC for each in archive.infolist()}
            with archive.open(member) as content:
                return content.read(member.file_size + 1), members
    except KeyError:
        raise InputError(f"{source} holds no {RESULTS_FILE}.") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError):
        raise InputError(f"{source} is not a readable archive.") from None


def _parse(content: bytes, source: str, commit: str) -> Results:
    results = parse_results(content, source)
    if results.commit != commit or any(a.commit not in (commit, None) for a in results.attempts):
        raise InputError(f"{source} holds results for another commit.")
    return results
