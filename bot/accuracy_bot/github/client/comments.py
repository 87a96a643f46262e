"""Our comments and our tracking issue, each found by its marker and its author."""

import contextlib
from collections.abc import Iterable
from typing import Any

from accuracy_bot.github.client.api import Api
from accuracy_bot.github.client.objects import Comment, Issue
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.server_errors import ApiError

# GitHub allows 65,536 characters. The rest is room for the marker.
MAX_BODY_BYTES = 65_000
_ISSUE_MARKER = "<!-- accuracy-bot:regressions -->\n"


class Comments:
    def __init__(self, api: Api, author: str) -> None:
        self._api, self._author = api, author

    def get(self, number: int, kind: str) -> str:
        """The text of our comment of a kind. Empty if there is none."""
        found = self._ours(self._api.pages(f"issues/{number}/comments"), _marker(kind))
        return str(found["body"]).partition("\n")[2] if found else ""

    def put(self, number: int, kind: str, text: str, *, only_edit: bool = False) -> None:
        """Post our one comment of a kind on an issue or pull request, or edit it in place."""
        marker, path = _marker(kind), f"issues/{number}/comments"

        def look() -> Any:
            return self._ours(self._api.pages(path), marker)

        body = marker + text
        if found := look():
            if _same(found["body"], body):
                return
            try:
                self._api.write("PATCH", f"issues/comments/{found['id']}", body=body)
                return
            except ApiError as error:
                # Someone deleted it a moment ago.
                if error.status != 404:
                    raise
        if not only_edit:
            self._check_author(self._api.create(path, look, body=body))

    def react(self, comment: Comment, content: str) -> None:
        # A missing reaction is no reason to drop the work that was asked for.
        with contextlib.suppress(ApiError):
            self._api.write("POST", f"issues/comments/{comment.id}/reactions", content=content)

    def track(self, title: str, text: str, before: str | None = None) -> None:
        """Open or update the tracking issue. One that a person closed stays closed.

        `before` is an earlier text for the same regressions, so a change from it is no news.
        """
        body = _ISSUE_MARKER + text
        if found := self._open_issue():
            if not _same(found["body"], body):
                self._api.write("PATCH", f"issues/{found['number']}", title=title, body=body)
            return
        closed = self._api.get("issues", state="closed", creator=self._author, per_page=100)
        last = self._ours(closed, _ISSUE_MARKER)
        if last and _same(last["body"], body):
            return
        if last and before and _same(last["body"], _ISSUE_MARKER + before):
            self._api.write("PATCH", f"issues/{last['number']}", body=body)
        else:
            self._check_author(self._api.create("issues", self._open_issue, title=title, body=body))

    def stop_tracking(self, text: str) -> None:
        if found := self._open_issue():
            number = Issue.model_validate(found).number
            self.put(number, "recovered", text)
            self._api.write("PATCH", f"issues/{number}", state="closed", state_reason="completed")

    def _open_issue(self) -> Any:
        issues = self._api.pages("issues", state="open", creator=self._author)
        return self._ours(issues, _ISSUE_MARKER)

    def _ours(self, items: Iterable[Any], marker: str) -> Any:
        for item in items:
            if self._is_author(item) and (item.get("body") or "").startswith(marker.strip()):
                return item
        return None

    def _is_author(self, item: Any) -> bool:
        return _login(item).casefold() == self._author.casefold()

    def _check_author(self, item: Any) -> None:
        if not self._is_author(item):
            raise InputError(
                f"The token posts as {_login(item)}, not as {self._author}, so the next run would "
                f"post again. Set the Action's `author` input to {_login(item)}."
            )


def _marker(kind: str) -> str:
    return f"<!-- accuracy-bot:{kind} -->\n"


def _login(item: Any) -> str:
    return str((item.get("user") or {}).get("login", ""))


def _same(one: str, other: str) -> bool:
    return one.split() == other.split()
