"""What the runner and the fork server say to each other about processes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Start:
    id: int
    job_file: str
    events_file: str
    log: str
    env: dict[str, str]
    # In a new interpreter, for variables that torch reads when it is imported.
    fresh: bool


@dataclass(frozen=True)
class Kill:
    id: int


@dataclass(frozen=True)
class WarmUp:
    """Set `env`, then do once for all later jobs what a source or a kind of device needs."""

    what: str
    env: dict[str, str]


@dataclass(frozen=True)
class Started:
    id: int
    pid: int


@dataclass(frozen=True)
class Exited:
    id: int
    code: int


Request = Start | Kill | WarmUp
Reply = Started | Exited
