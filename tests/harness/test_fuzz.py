"""Seeded damage to good files. Each must be read, or refused with an InputError that names it."""

import contextlib
import json
import os
import random

import pytest

from accuracy_bot.harness.config import convert
from accuracy_bot.harness.expected import update_expected
from accuracy_bot.harness.importing import import_files
from accuracy_bot.history.page import render_page
from accuracy_bot.history.text import render_text
from accuracy_bot.history.trend import Run, build_trend
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import parse_results, serialise
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.view import Context, View
from tests.builders import broken, case, crashed, passing, results, rounding
from tests.harness.shapes import HARNESS_YAML, INTEL, LOG, OUTPUT, PYTORCH, RMSE

# For a longer search, set FUZZ_ROUNDS.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#&'*,-.:;=[]{|}\xff"),
    *(word.encode() for word in ["nan", "inf", "1e+999", "null", "٣", "İ", "\u2028", "\x1b[0m"]),
    *(word.encode() for word in ["\npass\n", "\ncpu eval m\n", "!!binary ", "<<: ", '"\\ud800"']),
    RMSE.encode(),
    b"9" * 5000,
    b"[" * 600,
]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    5e-324,
    2**62,
    "",
    "nan",
    "inf",
    "\ud800",
    [],
    {},
    [[2**62]],
]
CONFIG = """\
version: 1
mention: "@bot"
models: [alpha, beta]
profiles:
  infer: &base {mode: inference, dtype: bfloat16, inductor_options: {a.b: 1}}
  train: {<<: *base, mode: training}
overrides:
  - {model: alpha, profile: infer, tolerance: 4e-2, accept: OOM, reason: "why"}
"""
MAIN = results(passing("alpha"), passing("beta"), rounding("gamma"))
RESULTS = "".join(
    serialise(results(rounding("alpha"), broken("beta"), crashed(), missing=[case("gamma")]))
)


def damaged(text):
    for seed in range(ROUNDS):
        chance, data = random.Random(seed), text.encode()
        for _ in range(chance.randint(1, 4)):
            start = chance.randrange(len(data) + 1)
            end = start + chance.choice([0, 0, 1, 3, 8, 40])
            copied = data[chance.randrange(len(data) + 1) :][: chance.randrange(80)]
            piece = chance.choice([b"", copied, chance.choice(PIECES), chance.choice(PIECES)])
            data = data[:start] + piece + (b"" if chance.random() < 0.05 else data[end:])
        yield data


def with_odd_values(text):
    """Still JSON, so the damage gets past the parser."""

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    for seed in range(ROUNDS):
        chance, data = random.Random(seed), json.loads(text)
        for parent, key in chance.sample(list(places(data)), chance.randint(1, 2)):
            parent[key] = chance.choice(ODD_VALUES)
        yield json.dumps(data).encode()


def survive(inputs, use, name):
    read = 0
    for data in inputs:
        try:
            use(data)
            read += 1
        except InputError as error:
            assert name in str(error), data
        except Exception as error:
            raise AssertionError(data) from error
    assert read, "every input was refused, so little was tried"


def show(found):
    for comparison in (compare(found, MAIN), compare(MAIN, found)):
        json.loads(render_json(comparison))
        View(comparison, Context())
    render_text(build_trend([Run(MAIN), Run(found)])).encode()


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.log", LOG), ("a.csv", OUTPUT), ("a.csv", PYTORCH), ("a.csv", INTEL)],
    ids=["log", "output", "pytorch", "intel"],
)
def test_import(write, name, text):
    def use(data):
        found = import_files([write(name, data)]).results
        assert parse_results("".join(serialise(found)).encode(), "saved") == found
        show(found)

    survive(damaged(text), use, name)


def test_join(write):
    table = write("a.csv", OUTPUT)

    def use(data):
        found = import_files([table, write("a.log", data)]).results
        assert [attempt.status for attempt in found.attempts[:2]] == ["pass", "fail_accuracy"]

    survive(damaged(LOG), use, "a.")


@pytest.mark.parametrize("text", [PYTORCH, INTEL], ids=["pytorch", "intel"])
def test_export(write, text):
    def use(data):
        found = import_files([write("a.csv", data)]).results
        assert update_expected(data, "a.csv", found).data == data
        once = update_expected(data, "a.csv", MAIN).data
        assert update_expected(once, "a.csv", MAIN).data == once

    survive(damaged(text), use, "a.csv")


@pytest.mark.parametrize("damage", [damaged, with_odd_values])
def test_results(damage):
    survive(damage(RESULTS), lambda data: show(parse_results(data, "a.json")), "a.json")


def test_the_history_page():
    runs = [Run(MAIN)]
    for data in with_odd_values(RESULTS):
        with contextlib.suppress(InputError):
            runs.append(Run(parse_results(data, "a.json")))
    assert len(runs) > 10 and b"</html>" in render_page(build_trend(runs)).encode()


def test_config():
    def use(data):
        View(compare(MAIN, MAIN, parse_config(data, "a.yml")), Context())

    survive(damaged(CONFIG), use, "a.yml")


def test_model_list(write):
    models = damaged("alpha 128\nbeta.v1,64\n")
    survive(models, lambda data: convert(write("a.txt", data), None, None), "a.txt")


def test_harness_yaml(write):
    models = write("models.txt", "alpha\nbeta\ngamma\n")
    survive(
        damaged(HARNESS_YAML), lambda data: convert(models, write("a.yml", data), None), "a.yml"
    )
