"""A results file is read in bounded pieces, and means what it would if it were read whole."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.json_text import read_pieces
from accuracy_bot.records.results_file import parse_results, serialise
from tests.builders import attempt, results, tensor

CASE = {"model": "a"}
ATTEMPT = {"case": CASE, "status": "pass"}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def refusal(text):
    with pytest.raises(InputError, match=r"^r\.json") as caught:
        parse_results(text.encode(), "r.json")
    return str(caught.value)


def on_one_line(attempts):
    return json.dumps({"format": 1, "attempts": attempts})


def as_written(attempts):
    return '{"format": 1, "attempts": [\n' + ",\n".join(map(json.dumps, attempts)) + "\n]}\n"


@pytest.mark.parametrize("key", ["plan", "diagnoses", "attempts"])
def test_only_the_first_of_two_million_empty_entries_is_validated(key):
    message = refusal(f'{{"format": 1, "{key}": [{"{}," * 2_000_000}{{}}]}}')
    assert f"{key}[0].case: this key is required" in message
    assert f"{key}[1]" not in message


def test_a_newer_format_explains_an_invalid_attempt_wherever_it_is_stated():
    assert "newer results format 99" in refusal('{"attempts": [{}, {}], "format": 99}')


@pytest.mark.parametrize("layout", [on_one_line, as_written])
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"warnings": [0] * 20_001}, "20,000 values besides tensors"),
        (dict.fromkeys(map(str, range(20_001))), "20,000 values besides tensors"),
        ({"environment": dict.fromkeys(map(str, range(20_001)))}, "20,000 values"),
        ({"name": [], "warnings": [0] * 20_001}, "20,000 values"),
        ({"settings": {"inductor_options": {"name": [{}] * 20_001}}}, "20,000 values"),
        ({"environment": {"k" * 1001: 0}}, "1,000 characters in one key"),
        ({"tensors": {"name": [0] * 2_000_000}}, "2,000,000 values in one entry"),
    ],
)
def test_an_oversized_attempt_is_refused_before_it_is_validated(layout, fields, words):
    assert words in refusal(layout([ATTEMPT | fields]))


@pytest.mark.parametrize("layout", [on_one_line, as_written])
@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_RECORDS", 3, "3 entries in `attempts`"),
        ("MAX_TENSORS", 6, "6 tensors"),
        ("MAX_FILE_VALUES", 15, "15 values besides tensors"),
    ],
)
def test_valid_attempts_are_read_up_to_each_limit(monkeypatch, layout, limit, value, words):
    monkeypatch.setattr(f"accuracy_bot.records.results_limits.{limit}", value)
    each = ATTEMPT | {"tensors": {"name": ["a", "b"]}}
    assert len(parse_results(layout([each] * 3).encode(), "r.json").attempts) == 3
    assert words in refusal(layout([each] * 4))


def test_the_top_level_is_bounded_too():
    assert "100 keys" in refusal(json.dumps(dict.fromkeys(map(str, range(101)))))
    assert "'plan' twice" in refusal('{"format": 1, "plan": [], "plan": []}')


def test_a_large_model_is_read_in_any_layout():
    saved = results(attempt(*(tensor(name=f"layer.{index}") for index in range(25_000))))
    text = "".join(serialise(saved))
    assert parse_results(text.encode(), "r.json") == saved
    resorted = json.dumps(json.loads(text), indent=1, sort_keys=True)
    assert parse_results(resorted.encode(), "r.json") == saved


@given(st.lists(VALUES, max_size=4), VALUES, st.integers(4000, 4100), st.integers(1, 80))
def test_pieces_agree_with_json_wherever_a_window_or_the_file_ends(items, other, padding, cut):
    whole = {"items": [["x" * padding, item] for item in items], "other": other}
    text = json.dumps(whole)
    _, *listed, last = read_pieces(text, ["items"])
    assert {"items": [piece.value for piece in listed], last.key: last.value} == whole
    with pytest.raises(json.JSONDecodeError):
        list(read_pieces(text[:-cut], ["items"]))


def test_a_mistake_early_in_a_large_file_is_placed():
    assert "line 2, column 7" in refusal('{"format": 1, "attempts": [\n{"a": },' + "0," * 3_000_000)
