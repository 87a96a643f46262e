"""The current bot, with workers in older torch versions. `make old-torch` installs and runs it."""

import json

import pytest

from benchmarks.detection import setup_file
from tests.command import ROOT
from tests.needs import TOOLS

pytestmark = pytest.mark.parametrize("version", ["2.6.0", "2.11.0"])


def python(version):
    return TOOLS / f"torch-{version}/bin/python"


def test_doctor_passes(cli, version):
    done = cli("doctor", "--python", python(version))
    assert done.returncode == 0, done.stdout
    assert f"torch {version}" in done.stdout


def test_a_diagnosis_names_the_operator_and_the_module(cli, tmp_path, version):
    model = f"{ROOT}/benchmarks/small_models.py:conv_net"
    setup = setup_file(tmp_path, "in_lowering('sigmoid', 0.05)")
    options = ["--setup", setup, "--cache-dir", "cache", "--format", "json"]
    done = cli("diagnose", model, "--python", python(version), *options)
    found = json.loads(done.stdout)
    assert (found["cause"], found["operator"], found["module"]) == ("bug", "aten.sigmoid", "4")
    # The bisector's state, which other workers would obey.
    assert not list((tmp_path / "cache").rglob("bisect*"))


def test_precompiling_works_or_is_refused_before_the_run(cli, version):
    model = f"{ROOT}/benchmarks/small_models.py:conv_net"
    done = cli("run", model, "--python", python(version), "--set", "via=aot_precompile")
    is_too_old = version == "2.6.0"
    assert (done.returncode, "too old" in done.stderr) == (2 * is_too_old, is_too_old), done.stderr
