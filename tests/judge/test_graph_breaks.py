import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import Config
from accuracy_bot.report.markdown import render_report
from tests.builders import attempt, broken, case, crashed, passing, results

GATE = Config(graph_breaks="fail")
TRAINING = case(mode="training")


def test_a_rise_is_red_only_if_the_config_says_so():
    here, main = results(passing(graph_breaks=3)), results(passing(graph_breaks=1))
    assert compare(here, main, Config()).verdict == "pass"
    report = render_report(compare(here, main, GATE))
    assert report.startswith("### ❌ Accuracy: 1 with more graph breaks")
    assert report.count("Graph breaks rose from 1 to 3.") == 1


def test_a_known_failure_with_more_breaks_is_not_shown_as_a_new_one():
    comparison = compare(results(broken(graph_breaks=3)), results(broken(graph_breaks=1)), GATE)
    assert (comparison.verdict, "Worst tensor" in render_report(comparison)) == ("fail", False)


@pytest.mark.parametrize(
    ("here", "main"),
    [
        (passing(graph_breaks=1), passing(graph_breaks=1)),
        (passing(graph_breaks=0), passing(graph_breaks=1)),
        (passing(graph_breaks=1), passing()),
        (passing(graph_breaks=1), crashed(graph_breaks=0)),
        (attempt(of=TRAINING, graph_breaks=2), attempt(of=TRAINING, graph_breaks=1, settings=None)),
    ],
    ids=["same", "fewer", "unknown", "never compiled", "counted by the harness"],
)
def test_no_rise_or_no_comparable_count_is_green(here, main):
    assert compare(results(here), results(main), GATE).verdict == "pass"
