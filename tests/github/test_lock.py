"""What the Action installs."""

import re

import pytest
import yaml
from packaging.requirements import Requirement

from tests.command import ROOT

LOCK = (ROOT / "action.lock").read_text()
ENTRIES = [line for line in LOCK.replace("\\\n", "").splitlines() if not line.startswith("#")]
PROJECT = (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("minor", range(10, 16))
def test_the_lock_has_one_allowed_version_of_each_dependency(minor):
    python = {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}
    pins = (Requirement(entry.partition("--hash")[0].strip()) for entry in ENTRIES)
    pins = [pin for pin in pins if not pin.marker or pin.marker.evaluate(python)]
    listed = re.search(r"^dependencies = (\[.*?^\])", PROJECT, re.MULTILINE | re.DOTALL)[1]
    for wanted in map(Requirement, yaml.safe_load(listed)):
        locked = [str(pin.specifier)[2:] for pin in pins if pin.name == wanted.name.lower()]
        assert len(locked) == 1 and locked[0] in wanted.specifier, f"{wanted}: run `make lock`."


def test_only_wheels_with_known_hashes_are_installed():
    assert all(re.match(r"[\w-]+==\S+ .*--hash=sha256:[0-9a-f]{64}$", each) for each in ENTRIES)
    assert "://" not in LOCK
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][0]["run"]
    (install,) = re.findall("pip install.*", script.replace("\\\n", ""))
    assert install.endswith(
        '--require-hashes --only-binary :all: --requirement "$GITHUB_ACTION_PATH/action.lock"'
    )
