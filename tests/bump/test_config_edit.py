import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.bump.config_edit import add_overrides
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.errors import InputError

NEW = {"model": "a", "tolerance": 0.005}
BLOCK = "- model: a\n{0}  tolerance: 0.005"
FLOW = "{model: a, tolerance: 0.005}"
LAYOUTS = [
    ("models: [a] # c", "models: [a] # c\noverrides:\n  " + BLOCK.format("  ") + "\n"),
    (
        "---\nmodels: [a]\n...\n",
        "---\nmodels: [a]\noverrides:\n  " + BLOCK.format("  ") + "\n...\n",
    ),
    ("overrides: # c\n  # - x\n", "overrides: # c\n  " + BLOCK.format("  ") + "\n  # - x\n"),
    ("overrides: [] # c\nmodels:\n", "overrides: # c\n  " + BLOCK.format("  ") + "\nmodels:\n"),
    ("overrides: ~", "overrides:\n  " + BLOCK.format("  ")),
    ("overrides: [{model: b}]\n", f"overrides: [{{model: b}}, {FLOW}]\n"),
    ("overrides: [\n  {model: b},\n]\n", f"overrides: [\n  {{model: b}},\n  {FLOW},\n]\n"),
    ("overrides:\n    - {model: b} # c\n", f"overrides:\n    - {{model: b}} # c\n    - {FLOW}\n"),
    (
        "overrides:\n- model: b # é\n\n# Next.\nmodels: [a]\n",
        "overrides:\n- model: b # é\n" + BLOCK.format("") + "\n\n# Next.\nmodels: [a]\n",
    ),
    (
        "overrides:\n- # a-b\n  model: b\n  reason: |\n    one\n    two\n\nmodels: [a]\n",
        "overrides:\n- # a-b\n  model: b\n  reason: |\n    one\n    two\n"
        + BLOCK.format("")
        + "\n\nmodels: [a]\n",
    ),
]


@pytest.mark.parametrize(("before", "after"), LAYOUTS)
def test_comments_and_layout_are_kept(before, after):
    assert add_overrides(before.encode(), [NEW]).decode() == after


def test_line_ends_and_a_byte_order_mark_are_kept():
    edited = add_overrides(b"\xef\xbb\xbfoverrides:\r\n- {model: b}\r\n", [NEW])
    assert edited == f"\ufeffoverrides:\r\n- {{model: b}}\r\n- {FLOW}\r\n".encode()


def test_a_missing_config_is_created():
    assert parse_config(add_overrides(None, [NEW]), "").overrides[0].tolerance == 0.005


def test_a_layout_that_would_change_meaning_is_refused():
    with pytest.raises(InputError, match="cannot be edited safely"):
        add_overrides(b"{models: [a]}\n", [NEW])


@given(st.sampled_from([LAYOUTS[2][0], LAYOUTS[7][0], LAYOUTS[8][0]]), st.text(min_size=1))
def test_any_name_is_written_as_one_value_and_no_line_is_lost(before, name):
    edited = add_overrides(before.encode(), [{"model": name, "reason": name}])
    added = parse_config(edited, "").overrides[-1]
    assert (added.model, added.reason) == (name, name)
    changes = difflib.ndiff(before.split("\n"), edited.decode().split("\n"))
    assert not [line for line in changes if line.startswith("- ")]
