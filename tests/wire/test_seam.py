"""The messages between the runner and the worker, and the tables that both go by."""

import ast
import sys
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accuracy_bot.wire import codec
from accuracy_bot.wire.control import Reply, Request
from accuracy_bot.wire.events import Event
from accuracy_bot.wire.jobs import Job, Recipe
from accuracy_bot.wire.paths import PATHS, Via
from accuracy_bot.wire.sources import SOURCES, function_of, source_of
from tests.command import ROOT

st.register_type_strategy(Recipe, st.builds(Recipe, inductor_options=st.just({"a": [{"is": 1}]})))
MESSAGES = [(union, kind) for union in (Job, Event, Request, Reply) for kind in get_args(union)]


@pytest.mark.parametrize(("union", "kind"), MESSAGES, ids=[kind.__name__ for _, kind in MESSAGES])
@settings(max_examples=15)
@given(data=st.data())
def test_a_message_arrives_as_it_was_sent(union, kind, data):
    message = data.draw(st.from_type(kind))
    # By repr, since NaN does not equal itself.
    assert repr(codec.decode(union, codec.encode(message))) == repr(message)


@pytest.mark.parametrize("line", ["", "7", "[]", '{"is": "Start"}', '{"is": "Started", "id"'])
def test_what_is_no_message_is_refused(line):
    with pytest.raises(ValueError):
        codec.decode(Reply, line)


def test_the_tables_and_the_workers_files_agree():
    def files(folder):
        return {path.stem for path in (ROOT / "bot/accuracy_bot/worker" / folder).glob("[a-z]*.py")}

    assert files("sources") == {source.name for source in SOURCES}
    assert files("paths") == set(PATHS) == set(get_args(Via))


@pytest.mark.parametrize(
    ("model", "source", "function"),
    [
        ("resnet18.a1_in1k", "timm", None),
        ("hf-hub:timm/resnet18", "timm", None),
        ("a.py:b/c.py:make", "factory", ("a.py:b/c.py", "make")),
    ],
)
def test_a_name_picks_its_source(model, source, function):
    assert (source_of(model).name, function_of(model)) == (source, function)


@pytest.mark.parametrize(
    ("package", "allowed"),
    [("wire", set()), ("worker", {"torch", "timm", "torchao", "torchbenchmark", "transformers"})],
)
def test_the_worker_needs_nothing_installed(package, allowed):
    imported = set()
    for path in (ROOT / "bot/accuracy_bot" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == allowed
