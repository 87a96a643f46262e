"""What a user asked `run` or `diagnose` to do."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accuracy_bot.records.config import Config, Profile
from accuracy_bot.records.results import Results

DEFAULT_TIMEOUT = 1800.0
DEFAULT_CACHE_GIB = 10.0
MAIN_SCOPE = "main"


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "accuracy-bot")


@dataclass(frozen=True)
class Request:
    # With none, the configured suite.
    models: Sequence[str] = ()
    profiles: Sequence[str] = ()
    config: Config = field(default_factory=Config)
    config_path: Path | None = None
    # Settings and limits from the command line, which outrank the config.
    forced: Profile = field(default_factory=Profile)
    baseline: Results | None = None
    python: str = sys.executable
    # From the command line, which outranks the config's.
    device: str | None = None
    target: str | None = None
    commit: str | None = None
    shard: tuple[int, int] | None = None
    jobs: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    cache_dir: Path = field(default_factory=default_cache_dir)
    cache_scope: str = MAIN_SCOPE
    cache_gib: float = DEFAULT_CACHE_GIB
    save_outputs: Path | None = None
    compare_outputs: Path | None = None
    baseline_path: Path | None = None
    # Folders in which the workers look for modules too.
    import_paths: Sequence[str] = ()
    # The factory that each of these models' names stands for.
    aliases: Mapping[str, str] = field(default_factory=dict)
