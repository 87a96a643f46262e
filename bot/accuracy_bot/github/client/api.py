"""Requests through PyGithub, with retries that can never write twice."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, TypeVar

import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from github.GithubObject import NonCompletableGithubObject
from github.PaginatedList import PaginatedList

from accuracy_bot.records.errors import BotError
from accuracy_bot.records.files import MIB, check_size
from accuracy_bot.records.retry import retry
from accuracy_bot.records.server_errors import ApiError, Outage, Refusal

PAUSES = (1, 3, 9, 27)
MAX_RATE_LIMIT_SECONDS = 900
PAGE_SIZE = 100
TIMEOUT_SECONDS = 60
_PERMISSIONS = {
    "actions": "actions",
    "issues/comments": "pull-requests",
    "/comments": "pull-requests",
    "issues": "issues",
    "pulls": "pull-requests",
    "statuses": "statuses",
}
T = TypeVar("T")


class _Item(NonCompletableGithubObject):
    """An item of any list, kept as JSON. Reading PyGithub's own classes can send more requests."""

    def _initAttributes(self) -> None:
        pass

    def _useAttributes(self, attributes: Any) -> None:
        pass


class Api:
    """One repository's REST API. Paths are relative to /repos/OWNER/NAME."""

    def __init__(self, url: str, repository: str, token: str) -> None:
        # PyGithub's own retries send a POST again, which duplicates a comment.
        self._github = Github(
            auth=Auth.Token(token),
            base_url=url.rstrip("/"),
            timeout=TIMEOUT_SECONDS,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._prefix = f"/repos/{repository}"
        self._waited = 0.0

    def close(self) -> None:
        self._github.close()

    def get(self, path: str, **query: Any) -> Any:
        return _repeat(lambda: self._send("GET", path, query))[1]

    def find(self, path: str, **query: Any) -> Any:
        """Like `get`, with None for what does not exist."""
        try:
            return self.get(path, **query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, key: str | None = None, **query: Any) -> Iterator[Any]:
        paged = query | {"per_page": PAGE_SIZE}
        items = PaginatedList(
            _Item, self._github.requester, self._url(path), paged, list_item=key or "items"
        )
        # By index, since an iterator cannot go on from a page that failed.
        for index in itertools.count():
            try:
                item = _repeat(partial(self._ask, "GET", path, partial(items.__getitem__, index)))
            except IndexError:
                return
            yield item.raw_data

    def write(self, verb: str, path: str, **body: Any) -> Any:
        """A write that does no harm if it happens twice."""
        return _repeat(lambda: self._send(verb, path, body=body or None))[1]

    def create(self, path: str, look: Callable[[], Any], /, **body: Any) -> Any:
        """A POST that must happen once. A failed one may have worked, so `look` is asked first."""
        return _repeat(lambda: self._send("POST", path, body=body)[1], look)

    def download(self, path: str, file: IO[bytes], limit: int, source: str) -> None:
        """Follow a redirect to another host, which must not see the token."""

        def fetch() -> None:
            location = self._send("GET", path)[0].get("location", "")
            file.seek(0)
            file.truncate()
            try:
                with requests.get(location, stream=True, timeout=TIMEOUT_SECONDS) as response:
                    response.raise_for_status()
                    for chunk in response.iter_content(MIB):
                        file.write(chunk)
                        check_size(file.tell(), limit, source)
            except requests.RequestException as error:
                # The address is signed, so it stays out of the message.
                problem = f"{source}: did not download ({type(error).__name__})."
                raise Outage(f"{problem} Run this job again.", 0) from None

        _repeat(fetch)

    def _url(self, path: str) -> str:
        return f"{self._prefix}/{path}".rstrip("/")

    def _send(
        self, verb: str, path: str, query: dict[str, Any] | None = None, body: Any = None
    ) -> tuple[dict[str, Any], Any]:
        send = self._github.requester.requestJsonAndCheck
        return self._ask(verb, path, lambda: send(verb, self._url(path), query, input=body))

    def _ask(self, verb: str, path: str, request: Callable[[], T]) -> T:
        """Make a request through PyGithub, wait out rate limits, and explain any failure."""
        url = self._url(path)
        while True:
            try:
                return request()
            except GithubException as error:
                wait = _rate_limit_seconds(error)
                if wait is None:
                    kind = Outage if error.status >= 500 else Refusal
                    raise kind(_explain(verb, url, path, error), error.status) from None
            except (requests.RequestException, ValueError) as error:
                problem = f"GitHub gave no answer to {verb} {url} ({type(error).__name__})."
                raise Outage(f"{problem} Run this job again.", 0) from None
            self._waited += wait
            if self._waited > MAX_RATE_LIMIT_SECONDS:
                raise Outage(
                    f"GitHub's rate limit is used up. Run this job again in {wait / 60:.0f} min.",
                    429,
                )
            time.sleep(wait)


def _repeat(request: Callable[[], T], look: Callable[[], T | None] = lambda: None) -> T:
    return retry(request, PAUSES, when=_is_transient, recover=look)


def _is_transient(error: BotError) -> bool:
    return isinstance(error, ApiError) and error.is_transient


def _rate_limit_seconds(error: GithubException) -> float | None:
    headers = error.headers or {}
    is_spent = headers.get("x-ratelimit-remaining") == "0"
    is_limited = is_spent or "retry-after" in headers or error.status == 429
    if error.status not in (403, 429) or not (
        is_limited or isinstance(error, RateLimitExceededException)
    ):
        return None
    if headers.get("retry-after", "").isdigit():
        return max(1, int(headers["retry-after"]))
    if is_spent and headers.get("x-ratelimit-reset", "").isdigit():
        return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    return 60


def _explain(verb: str, url: str, path: str, error: GithubException) -> str:
    said = str(error.data.get("message", "")) if isinstance(error.data, dict) else ""
    message = f"GitHub answered {error.status} to {verb} {url}: {said[:300].rstrip('.') or '?'}."
    if error.status == 401:
        return f"{message} Check the `github-token` input."
    if error.status == 403 and "not accessible" in said:
        scope = next((name for part, name in _PERMISSIONS.items() if part in path), "contents")
        level = "read" if verb == "GET" else "write"
        return f"{message} Add `{scope}: {level}` to this job's permissions."
    return f"{message} Run this job again." if error.status >= 500 else message
