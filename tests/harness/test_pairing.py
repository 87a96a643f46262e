"""Main's failure excuses an imported one only if it is of the same run."""

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.report.markdown import render_report
from tests.builders import broken, results

FAIL = "fail_accuracy"
KNOWN, UNKNOWN = ("known_failure", "pass"), ("no_baseline", "incomplete")


@pytest.fixture
def judged(imported):
    """Compares two tables that have one label. A row is `LABEL,STATUS` of the model `m`."""

    def table(column, rows, **stated):
        lines = [f"name,{column},accuracy", *(f"m,{row}" for row in rows)]
        return imported({"t.csv": "\n".join(lines) + "\n"}, **stated)

    return lambda column, here, main, **stated: compare(
        table(column, here, **stated), table(column, main)
    )


def said(comparison):
    return [(each.change, each.verdict) for each in comparison.cases]


@pytest.mark.parametrize(
    ("here", "main", "expected"),
    [
        ("int8", "float32", UNKNOWN),
        ("float32", "int8", UNKNOWN),
        ("int8", "int8", KNOWN),
        ("float32", "float32", KNOWN),
    ],
)
def test_a_dtype_that_no_run_has_is_not_another(judged, here, main, expected):
    assert said(judged("dtype", [f"{here},{FAIL}"], [f"{main},{FAIL}"])) == [expected]


def test_a_profile_that_names_mains_dtype_is_compared(judged):
    found = judged("dtype", [f",{FAIL}"], [f"float32,{FAIL}"], profile="training-float32")
    assert said(found) == [KNOWN]


@pytest.mark.parametrize(
    ("file", "text", "verdict"),
    [
        ("t.csv", "name,accuracy\nok,pass\nm,infra_error\n", "incomplete"),
        ("t.log", "cuda eval ok\npass\nReal failed models: 1 [['m\n", "incomplete"),
        ("t.csv", "name,accuracy\nok,pass\nm,fail_to_run\n", "pass"),
    ],
    ids=["a row", "failures that the log does not show", "a real crash"],
)
def test_a_result_that_both_sides_lack_is_no_known_failure(imported, file, text, verdict):
    assert compare(imported({file: text}), imported({file: text})).verdict == verdict


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ([f"a,{FAIL}"], [UNKNOWN] * 2),
        ([f"a,{FAIL}", f"b,{FAIL}"], [KNOWN] * 2),
        (["a,pass"], [("new_failure", "fail")] * 2),
    ],
)
def test_one_row_does_not_excuse_every_variant(judged, main, expected):
    found = judged("gpu", [f"a,{FAIL}", f"b,{FAIL}"], main)
    assert said(found) == expected
    assert ("which variant" in render_report(found)) == (UNKNOWN in expected)


@pytest.mark.parametrize(
    ("here", "main", "expected"),
    [
        (["huggingface"], ["torchbench"], [UNKNOWN, ("not_measured", "incomplete")]),
        (["huggingface", "torchbench"], ["torchbench"], [UNKNOWN, KNOWN]),
        (["torchbench"], ["torchbench"], [KNOWN]),
        (["torchbench"], [""], [KNOWN]),
    ],
)
def test_a_failure_in_another_suite_excuses_nothing(judged, here, main, expected):
    sides = ([f"{suite},{FAIL}" for suite in side] for side in (here, main))
    assert said(judged("suite", *sides)) == expected


@pytest.mark.parametrize(("suite", "expected"), [("torchbench", UNKNOWN), ("timm_models", KNOWN)])
def test_our_own_timm_model_is_not_torchbenchs(imported, suite, expected):
    here = imported({"t.csv": f"suite,name,accuracy\n{suite},resnet18,{FAIL}\n"})
    assert said(compare(here, results(broken("resnet18"))))[0] == expected
