"""What some tests need besides Python packages. Without it they skip, and say how to get it."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NoReturn

import pytest

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
# CI sets this to 1, so that a broken install cannot pass as a skip.
REQUIRE_TOOLS = "REQUIRE_TOOLS"
# Tests plant faults in the CPU's code, so only the GPU tests may see a GPU.
NO_GPUS = {
    "CUDA_VISIBLE_DEVICES": "",
    "HIP_VISIBLE_DEVICES": "",
    "ONEAPI_DEVICE_SELECTOR": "!*:gpu",
}
_DOWNLOAD = """
import sys
from huggingface_hub import hf_hub_download
for name in sys.argv[2:]:
    hf_hub_download(sys.argv[1], name)
"""


def is_required() -> bool:
    return os.environ.get(REQUIRE_TOOLS) == "1"


def missing(what: str, remedy: str) -> NoReturn:
    __tracebackhide__ = True
    reason = f"needs {what}. {remedy}"
    if is_required():
        pytest.fail(f"{reason} {REQUIRE_TOOLS}=1 allows no skip.", pytrace=False)
    pytest.skip(reason)


def linter(name: str) -> str:
    """The path of actionlint or shellcheck, in the version that `make tools` installs."""
    path = TOOLS / "conda/bin" / name
    if not path.is_file():
        missing(name, "Install micromamba, then run `make linters`.")
    return str(path)


def emulator() -> Path:
    """The folder in which Node.js can import the `emulate` package."""
    folder = TOOLS / "emulate"
    if not (shutil.which("node") and (folder / "node_modules/emulate").is_dir()):
        missing("a GitHub emulator", "Install Node.js and npm, then run `make emulator`.")
    return folder


def junit_schema() -> Path:
    path = TOOLS / "junit.xsd"
    if not path.is_file():
        missing("JUnit's schema", "Run `make junit`.")
    return path


def openapi_description() -> Path:
    path = TOOLS / "openapi.json"
    if not path.is_file():
        missing(
            "GitHub's OpenAPI description, without which the fake GitHub's traffic is not checked",
            "Install npm, then run `make openapi`.",
        )
    return path


def chromium() -> str:
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    path = os.environ.get("CHROMIUM") or next(found, None)
    if not path:
        missing("Chromium", "Run `make browser`, or set CHROMIUM to its path.")
    return path


def hugging_face(repository: str, *files: str) -> None:
    """Put a model's files in Hugging Face's cache. By default, its config and its weights."""
    if problem := _download(repository, files or ("config.json", "model.safetensors")):
        missing(
            f"{repository} from Hugging Face ({problem})",
            f"Run `hf download {repository}` where huggingface.co can be reached.",
        )


@cache
def _download(repository: str, files: tuple[str, ...]) -> str | None:
    # In a process of its own, since the tests turn the client's warnings into errors.
    command = [sys.executable, "-c", _DOWNLOAD, repository, *files]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    return done.stderr.strip().rpartition("\n")[2][:100] or f"exit code {done.returncode}"
