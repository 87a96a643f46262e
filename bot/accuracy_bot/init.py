"""Write the workflows, the shared set-up action and a starter config into a repository."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from accuracy_bot.records.config import CONFIG_PATH, Config, load_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, read_bytes, shipped, write_atomically
from accuracy_bot.records.git import local_git

# What the shipped workflows say where a repository's own values go.
SHIPPED_ACTION = "OWNER/accuracy-bot@" + "0" * 40
SHIPPED_RUNNER = "runs-on: [self-hosted, gpu]"
SHIPPED_BRANCH = "branches: [main]"
SHIPPED_RECORDED = "branches: main #"
SHIPPED_MENTION = "body, '@bot')"
SHIPPED_SHARDS = "shards: 1"
SETUP_PATH = ".github/actions/accuracy-setup/action.yml"
Outcome = Literal["wrote", "replaced", "unchanged", "kept"]


@dataclass(frozen=True)
class Choices:
    action: str
    labels: Sequence[str]
    branch: str
    shards: int
    # Names or patterns of the other branches that get baselines.
    releases: Sequence[str] = ()

    def __post_init__(self) -> None:
        is_placeholder = self.action.endswith(("@REF", "@FULL_COMMIT_SHA"))
        if is_placeholder or not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", self.action, re.ASCII):
            raise InputError(
                f"--action {self.action}: write it as OWNER/REPO@REF, naming the repository that "
                "holds accuracy-bot and a commit of it."
            )
        for option, names in (("--runner", self.labels), ("--branch", [self.branch])):
            if not names or not all(re.fullmatch(r"\w[\w ./:=+-]*", name) for name in names):
                raise InputError(f"{option}: use letters, digits, spaces and . / : = + - only.")
        for name in self.releases:
            # In a workflow's filter, + and ? are not what they seem.
            if not re.fullmatch(r"[\w*][\w./*-]{0,200}", name):
                raise InputError(f"--branch {name}: use letters, digits and . / - * only.")


def find_root(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give the root of your repository.")
    return Path(local_git("rev-parse", "--show-toplevel", folder=folder) or folder)


def device_for(labels: Sequence[str]) -> str:
    """The device that runners with these labels have."""
    words = set(re.findall("[a-z0-9]+", " ".join(labels).lower()))
    if "xpu" in words:
        return "xpu"
    is_githubs = any(re.fullmatch(r"ubuntu-(latest|slim|[\d.]+)(-arm)?", each) for each in labels)
    has_gpu = bool(words & {"gpu", "cuda", "nvidia", "rocm"})
    return "cpu" if ("cpu" in words or is_githubs) and not has_gpu else "cuda"


def own_action() -> str | None:
    """OWNER/REPO@COMMIT, if this program runs from a clone of a repository on GitHub."""
    source = shipped("workflows").parent
    if not (source / "action.yml").is_file():
        return None
    origin = local_git("remote", "get-url", "origin", folder=source)
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin)
    commit = local_git("rev-parse", "HEAD", folder=source)
    return f"{found[1]}@{commit}" if found and commit else None


def setup_name(root: Path, typed: Path) -> str:
    """The setup file as the config names it: from the repository's root."""
    path = (typed if typed.is_file() else root / typed).resolve()
    if not (path.is_file() and path.is_relative_to(root.resolve())):
        raise InputError(f"--setup {typed}: give a Python file that is inside {root}.")
    return path.relative_to(root.resolve()).as_posix()


def initialise(root: Path, choices: Choices | None, config: str, force: bool) -> dict[str, Outcome]:
    """With no `choices`, only the config is written.

    `force` replaces the workflows. The config and the set-up action are the user's for good.
    """
    source, mention = shipped("workflows"), _mention(root)
    workflows = {
        f".github/workflows/{path.name}": _fill(path.read_text("utf-8"), choices, mention)
        for path in sorted(source.glob("*.yml"))
        if choices
    }
    setup = {SETUP_PATH: (source / "setup/action.yml").read_text("utf-8")} if choices else {}
    outcomes: dict[str, Outcome] = {}
    for name, text in (workflows | setup | {CONFIG_PATH: config}).items():
        path = root / name
        if not path.exists():
            outcomes[name] = "wrote"
        elif read_bytes(path, 16 * MIB) == text.encode():
            outcomes[name] = "unchanged"
        else:
            outcomes[name] = "replaced" if force and name in workflows else "kept"
        if outcomes[name] in ("wrote", "replaced"):
            write_atomically(path, text)
    return outcomes


def _mention(root: Path) -> str:
    # A config that is missing or broken leaves the bot with the default mention too.
    try:
        return load_config(root / CONFIG_PATH).mention
    except InputError:
        return Config().mention


def _fill(text: str, choices: Choices, mention: str) -> str:
    def listed(names: Sequence[str]) -> str:
        plain = r"(?!(true|false|null|yes|no|on|off|y|n)$)[a-z][\w./-]*"
        return ", ".join(n if re.fullmatch(plain, n, re.I) else json.dumps(n) for n in names)

    branches = list(dict.fromkeys([choices.branch, *choices.releases]))
    return (
        text.replace(SHIPPED_ACTION, choices.action)
        .replace(SHIPPED_RUNNER, f"runs-on: [{listed(choices.labels)}]")
        .replace(SHIPPED_BRANCH, f"branches: [{listed(branches)}]")
        .replace(SHIPPED_RECORDED, f"branches: {listed([' '.join(branches)])} #")
        .replace(SHIPPED_MENTION, f"body, '{mention}')")
        .replace(SHIPPED_SHARDS, f"shards: {choices.shards}")
    )
