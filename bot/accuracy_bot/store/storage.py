"""Where a store's files are kept: in a folder, or on a ref of a remote git repository."""

import base64
import os
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from accuracy_bot.records.errors import BotError, InputError
from accuracy_bot.records.files import MIB, check_size, read_bytes, write_atomically
from accuracy_bot.records.git import GitFailed, run_git
from accuracy_bot.records.retry import retry
from accuracy_bot.records.server_errors import Outage, Refusal

# GitHub refuses larger files.
MAX_FILE_BYTES = 100 * MIB
PUSH_TRIES = 12
_DOWNLOAD_PAUSES = (0.2, 2)
# git exits with 128 whatever went wrong, so only its words tell an outage from a refusal.
_HTTP_STATUS = re.compile(r"(?:returned error:|HTTP) ([45]\d\d)\b")
_NO_ANSWER = re.compile(
    "unable to access|RPC failed|hung up|unexpected disconnect|early EOF|timed out"
    "|Internal Server Error"
)
# Given every name after a write, says which to delete.
Pruner = Callable[[list[str]], Iterable[str]]


class Storage(Protocol):
    def names(self) -> list[str]: ...

    def read(self, names: Sequence[str]) -> Iterator[bytes]: ...

    def write(self, files: Mapping[str, bytes], message: str, prune: Pruner | None) -> None: ...

    def describe(self, name: str) -> str: ...


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self) -> list[str]:
        paths = (path for path in self._root.glob("v[0-9]*/**/*") if path.is_file())
        return sorted(path.relative_to(self._root).as_posix() for path in paths)

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        return (read_bytes(self._root / name, MAX_FILE_BYTES) for name in names)

    def write(self, files: Mapping[str, bytes], message: str, prune: Pruner | None) -> None:
        for name, content in files.items():
            write_atomically(self._root / name, content)
        for name in prune(self.names()) if prune else ():
            (self._root / name).unlink(missing_ok=True)

    def describe(self, name: str) -> str:
        return str(self._root / name)


class Remote:
    """A scratch clone that fetches a file's content only when it is read."""

    def __init__(self, url: str, token: str, scratch: Path) -> None:
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        settings = {
            f"http.{url}.extraHeader": f"Authorization: Basic {credentials}",
            "remote.origin.url": url,
            "remote.origin.promisor": "true",
            "remote.origin.partialCloneFilter": "blob:none",
            "user.name": "accuracy-bot",
            "user.email": "accuracy-bot@invalid",
            "core.hooksPath": os.devnull,
            "credential.helper": "",
            "fetch.negotiationAlgorithm": "noop",
            # Otherwise a push downloads old files, only to compress the new ones against them.
            "pack.window": "0",
            "gc.auto": "0",
            "maintenance.auto": "false",
        }
        # In the environment, the token is in no file and on no command line.
        self._environment = os.environ | {
            "GIT_DIR": str(scratch),
            "GIT_INDEX_FILE": str(scratch / "index"),
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            "GIT_CONFIG_COUNT": str(len(settings)),
            **{f"GIT_CONFIG_KEY_{n}": key for n, key in enumerate(settings)},
            **{f"GIT_CONFIG_VALUE_{n}": value for n, value in enumerate(settings.values())},
        }
        self.git("init", "--quiet", "--bare")

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return run_git(*arguments, given=given, environment=self._environment)
        except GitFailed as error:
            raise _explain(arguments[0], str(error)) from None

    def line(self, *arguments: str, given: bytes = b"") -> str:
        return self.git(*arguments, given=given).decode().strip()

    def download(self, *arguments: str, given: bytes = b"") -> str:
        """Run a command that only reads from the server, so that it is safe to repeat."""
        return retry(lambda: self.line(*arguments, given=given), _DOWNLOAD_PAUSES)

    def tip(self, ref: str) -> str:
        """The commit at a ref, or nothing if there is no such ref."""
        pairs = (line.split() for line in self.download("ls-remote", "origin", ref).splitlines())
        return next((commit for commit, name in pairs if name == ref), "")


class Ref:
    """Files on one ref. Without `keep_history`, each write replaces the ref's only commit."""

    def __init__(
        self, remote: Remote, ref: str, *, keep_history: bool, revision: str | None = None
    ) -> None:
        self._remote, self._ref, self._keep_history = remote, ref, keep_history
        self._revision = revision
        self._blobs: dict[str, str] | None = None
        self._fetched: set[str] = set()

    @property
    def revision(self) -> str:
        """The commit being read, or nothing while the ref does not exist."""
        if self._revision is None:
            self._revision = self._remote.tip(self._ref)
        return self._revision

    def names(self) -> list[str]:
        return sorted(self._listing())

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        blobs = [self._listing()[name] for name in names]
        if wanted := set(blobs) - self._fetched:
            self._fetch("--stdin", given="\n".join(wanted).encode())
            self._fetched |= wanted
        for name, blob in zip(names, blobs, strict=True):
            size = int(self._remote.line("cat-file", "-s", blob))
            check_size(size, MAX_FILE_BYTES, self.describe(name))
            yield self._remote.git("cat-file", "blob", blob)

    def write(self, files: Mapping[str, bytes], message: str, prune: Pruner | None) -> None:
        added = {
            name: self._remote.line("hash-object", "-w", "--stdin", given=content)
            for name, content in files.items()
        }
        self._fetched |= set(added.values())

        def push() -> None:
            blobs = self._listing() | added
            for name in prune(sorted(blobs)) if prune else ():
                del blobs[name]
            if blobs != self._listing():
                self._revision, self._blobs = self._push(blobs, message), blobs

        def catch_up() -> None:
            # Another job got there first, or the server failed: start again from what it has now.
            self._revision = self._blobs = None
            self._listing()

        # Read first, so that a store that cannot be read is not taken for a failed push.
        self._listing()
        pauses = (random.uniform(0, 0.2 * 1.5**attempt) for attempt in range(PUSH_TRIES - 1))
        try:
            retry(push, pauses, when=_may_pass_later, recover=catch_up)
        except InputError as error:
            raise InputError(
                f"{error} Give the job `contents: write`, and exempt {self._ref} from "
                "branch protection. Then run the job again."
            ) from None

    def describe(self, name: str) -> str:
        return f"{self._ref}:{name}"

    def _listing(self) -> dict[str, str]:
        if self._blobs is None:
            entries = []
            if self.revision:
                self._fetch("--depth=1", self.revision)
                listing = self._remote.git("ls-tree", "-r", "-z", self.revision)
                entries = listing.decode(errors="replace").split("\0")[:-1]
            pairs = (entry.split("\t", 1) for entry in entries)
            self._blobs = {name: details.split()[2] for details, name in pairs}
        return self._blobs

    def _fetch(self, *arguments: str, given: bytes = b"") -> None:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none")
        self._remote.download("fetch", *options, "origin", *arguments, given=given)

    def _push(self, blobs: Mapping[str, str], message: str) -> str:
        remote = self._remote
        index = "".join(f"100644 {blob}\t{name}\0" for name, blob in blobs.items())
        remote.git("read-tree", "--empty")
        remote.git("update-index", "-z", "--index-info", given=index.encode())
        tree = remote.line("write-tree", "--missing-ok")
        parents = ["-p", self.revision] if self._keep_history and self.revision else []
        commit = remote.line("commit-tree", tree, *parents, "-m", message)
        lease = f"--force-with-lease={self._ref}:{self.revision}"
        # Only a thin push from a shallow clone leaves out the files that a commit with no parent
        # shares with the one that it replaces.
        remote.git("push", "--quiet", "--thin", lease, "origin", f"{commit}:{self._ref}")
        return commit


def _may_pass_later(error: BotError) -> bool:
    return not (isinstance(error, Refusal) and error.status == 403)


def _explain(command: str, reason: str) -> BotError:
    message = f"The baseline store: git {command} failed: {reason}"
    status = int(found[1]) if (found := _HTTP_STATUS.search(reason)) else 0
    if 400 <= status < 500 and status != 429:
        return Refusal(message, status)
    if status or _NO_ANSWER.search(reason):
        return Outage(f"{message.rstrip('.')}. Run this job again.", status)
    return InputError(message)
