import json
import math
from pathlib import Path

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import load_config
from accuracy_bot.records.files import write_atomically
from accuracy_bot.records.results import UnfinishedCheck
from accuracy_bot.records.results_file import (
    MAX_RESULTS_BYTES,
    load_results,
    save_results,
    serialise,
)
from tests.builders import attempt, passing, results, tensor

FIXTURES = Path(__file__).parent / "fixtures"
GOOD = "".join(serialise(results(passing())))


def test_figures_come_back_at_full_precision_from_strict_json(tmp_path):
    rows = [tensor(0.1 + 0.2, 5e-324), tensor(math.nan, math.inf, "b"), tensor(None, None, "c")]
    saved = results(attempt(*rows))
    save_results(saved, tmp_path / "r.json")
    json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    loaded = load_results(tmp_path / "r.json")
    assert loaded == saved
    assert repr(list(loaded.attempts[0].tensors)) == repr(rows)


def opened_whole(name):
    """All that was stored is there, beside the roles that the migration adds."""
    loaded, stored = load_results(FIXTURES / name), json.loads((FIXTURES / name).read_text())
    found = loaded.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    for each, was in zip(found["attempts"], stored["attempts"], strict=True):
        look = each.get("close_look", {})
        for table in filter(
            None, (each.get("tensors"), each.get("first_call"), look.get("tensors"))
        ):
            assert len(table.pop("role")) == len(table["name"])
        if look.get("unfinished"):
            look["unfinished"] = [UnfinishedCheck(**check).sentence for check in look["unfinished"]]
        assert each == was
    assert found == stored | {"format": 3}
    return loaded


def test_format_1_opens_whole():
    loaded = opened_whole("results-1.json")
    case_results = compare(loaded, config=load_config(FIXTURES / "config-1.yml")).cases
    assert [result.outcome.status for result in case_results] == ["fail_accuracy", "pass"]


def test_format_2_opens_whole():
    loaded = opened_whole("results-2.json")
    case_results = compare(loaded).cases
    assert [each.finding and each.finding.kind for each in case_results] == [
        "error",
        "aliasing",
        None,
    ]
    assert [each.change for each in case_results] == ["no_baseline", "accepted", "not_checked"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD[: len(GOOD) // 2], "line 2, column"),
        ("", "is empty"),
        ("name,accuracy\n", "accuracy-bot import"),
        ("{}", "no `format` number"),
        ('{"format": 4, "anything": []}', "newer results format 4"),
        pytest.param('{"a":' * 100_000, "no run writes", id="deep"),
        (GOOD.replace('"pass"', '"passed"'), "attempts[0].status"),
        (GOOD.replace('"eager_rmse":[0.001]', '"eager_rmse":[]'), "as long as `name`"),
        (GOOD.replace('"eager_rmse":[0.001]', '"eager_rmse":["x"]'), "eager_rmse[0]"),
    ],
)
def test_a_bad_results_file_is_refused_with_exit_2(cli, tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    done = cli("report", "bad.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "bad.json" in done.stderr
    assert message in done.stderr


def test_an_oversized_file_is_refused_without_being_read(cli, tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(MAX_RESULTS_BYTES * 100)
    done = cli("report", "huge.json")
    assert done.returncode == 2
    assert "limit of 768 MiB" in done.stderr


def test_a_write_that_fails_halfway_leaves_the_old_file(tmp_path):
    def chunks():
        yield "new"
        raise KeyboardInterrupt

    (tmp_path / "r.json").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "r.json", chunks())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
