"""A run, a store and their report, as the last release with results format 2 wrote them."""

import json
from pathlib import Path

import pytest

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import load_results, parse_results, serialise
from accuracy_bot.store.baseline import get_from_folder

RELEASED = Path(__file__).parent / "fixtures/fa2e4e0"


def test_its_run_against_its_store_gets_the_report_that_it_gave(cli):
    assert (
        cli("baseline", "get", "--store", RELEASED / "store", "--out", "main.json").returncode == 0
    )
    done = cli("report", RELEASED / "change.json", "--baseline", "main.json", "--format", "json")
    now, then = json.loads(done.stdout), json.loads((RELEASED / "report.json").read_text())
    assert (done.returncode, now["verdict"], then["verdict"]) == (1, "fail", "fail")
    keys = (
        "model",
        "status",
        "change",
        "verdict",
        "finding",
        "ratio",
        "baseline_ratio",
        "warnings",
    )
    for ours, theirs in zip(now["cases"], then["cases"], strict=True):
        assert [ours[key] for key in keys] == [theirs[key] for key in keys]


def test_tensors_get_their_roles_and_unfinished_checks_their_names():
    fussy, tally = get_from_folder(RELEASED / "store", None, None).results.attempts[::-1]
    assert {each.name: each.role for each in (*tally.tensors, *tally.close_look.tensors)} == {
        "loss": "loss",
        "output[0]": "output",
        "weight": "parameter",
        "weight.grad": "gradient",
        "bias": "parameter",
        "bias.grad": "gradient",
        "tally": "buffer",
    }
    assert [each.check for each in fussy.close_look.unfinished] == ["other_values"]


def test_it_opens_alike_with_its_keys_sorted_and_once_written_again():
    loaded, stored = load_results(RELEASED / "change.json"), (RELEASED / "change.json").read_text()
    for text in (json.dumps(json.loads(stored), sort_keys=True), "".join(serialise(loaded))):
        assert parse_results(text.encode(), "again.json") == loaded


@pytest.mark.parametrize("damage", [7, [7], [None], {"name": 7}, {"name": [7]}, "text"])
@pytest.mark.parametrize("key", ["tensors", "unfinished"])
def test_damage_is_left_for_validation_to_name(key, damage):
    stored = json.loads((RELEASED / "change.json").read_text())
    stored["attempts"][0]["close_look"][key] = damage
    with pytest.raises(InputError, match=rf"attempts\[0\]\.close_look\.{key}"):
        parse_results(json.dumps(stored).encode(), "damaged.json")
