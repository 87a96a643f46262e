"""Requests through PyGithub, with retries that can never write twice."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, TypeVar

import requests
from github import Auth, Github, GithubException, RateLimitExceededException

from bot.records.errors import InputError
from bot.records.files import MIB, check_size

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


class ApiError(InputError):
    """GitHub refused a request, or kept failing. `status` is 0 if there was no answer."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status == 0 or self.status >= 500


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
        return self._repeat(lambda: self._send("GET", path, query))[1]

    def find(self, path: str, **query: Any) -> Any:
        """Like `get`, with None for what does not exist."""
        try:
            return self.get(path, **query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, key: str | None = None, **query: Any) -> Iterator[Any]:
        page, has_more = 1, True
        while has_more:
            paged = query | {"per_page": PAGE_SIZE, "page": page}
            headers, data = self._repeat(partial(self._send, "GET", path, paged))
            yield from data[key] if key else data
            page, has_more = page + 1, 'rel="next"' in headers.get("link", "")

    def write(self, verb: str, path: str, **body: Any) -> Any:
        """A write that does no harm if it happens twice."""
        return self._repeat(lambda: self._send(verb, path, body=body))[1]

    def create(self, path: str, look: Callable[[], Any], /, **body: Any) -> Any:
        """A POST that must happen once. A failed one may have worked, so `look` is asked first."""
        pauses = list(PAUSES)
        while True:
            try:
                return self._send("POST", path, body=body)[1]
            except ApiError as error:
                if not error.is_transient:
                    raise
                time.sleep(pauses.pop(0))
                if found := look():
                    return found
                if not pauses:
                    raise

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
                raise ApiError(f"{source}: did not download ({type(error).__name__}).", 0) from None

        self._repeat(fetch)

    def _repeat(self, request: Callable[[], T]) -> T:
        for pause in PAUSES:
            try:
                return request()
            except ApiError as error:
                if not error.is_transient:
                    raise
            time.sleep(pause)
        return request()

    def _send(
        self, verb: str, path: str, query: dict[str, Any] | None = None, body: Any = None
    ) -> tuple[dict[str, Any], Any]:
        url = f"{self._prefix}/{path}".rstrip("/")
        while True:
            try:
                return self._github.requester.requestJsonAndCheck(verb, url, query, input=body)
            except GithubException as error:
                wait = _rate_limit_seconds(error)
                if wait is None:
                    raise ApiError(_explain(verb, url, path, error), error.status) from None
            except (requests.RequestException, ValueError) as error:
                problem = f"GitHub gave no answer to {verb} {url} ({type(error).__name__})."
                raise ApiError(f"{problem} Run this job again.", 0) from None
            self._waited += wait
            if self._waited > MAX_RATE_LIMIT_SECONDS:
                raise ApiError(
                    f"GitHub's rate limit is used up. Run this job again in {wait / 60:.0f} min.",
                    429,
                )
            time.sleep(wait)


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
