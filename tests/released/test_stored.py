"""A config, a store and results that each release wrote, and the report that it gave of them."""

import json
from pathlib import Path

import pytest

from accuracy_bot.records.config import load_config
from tests.command import report

SAME = ("model", "status", "baseline_status", "change", "verdict", "ratio", "baseline_ratio")


@pytest.fixture(params=["d6c5e4c", "fa2e4e0"])
def release(request):
    return Path(__file__).parent / request.param


def test_the_verdicts_are_the_same_and_no_key_of_the_json_is_gone(release, cli, tmp_path):
    assert cli("baseline", "get", "--store", release / "store", "--out", "m.json").returncode == 0
    options = ["--baseline", "m.json", "--config", release / "accuracy.yml"]
    today = report(tmp_path, release / "pull-request.json", *options)
    then = json.loads((release / "report.json").read_text())
    assert today["verdict"] == then["verdict"] and set(then) <= set(today)
    for old, new in zip(then["cases"], today["cases"], strict=True):
        assert set(old) <= set(new)
        assert [new[key] for key in SAME] == [old[key] for key in SAME]
        assert bool(new["suggestion"]) == bool(old["suggestion"])


def test_the_config_that_init_wrote_opens(release):
    config = load_config(release / "starter.yml")
    assert "resnet18" in config.models and list(config.profiles) == ["inference-float32"]
