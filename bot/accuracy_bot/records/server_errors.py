"""The two ways in which a request to GitHub's API or to a git server fails."""

from accuracy_bot.records.errors import BotError, InputError


class ApiError(BotError):
    """GitHub refused a request, or kept failing. `status` is 0 if there was no answer."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status == 0 or self.status >= 500


class Refusal(ApiError, InputError):
    """GitHub will refuse this again until the token, the workflow or the repository changes."""


class Outage(ApiError):
    """GitHub failed, or its rate limit is used up. Nothing of the user's needs to change."""
