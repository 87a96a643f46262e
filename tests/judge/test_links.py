"""What links do to a verdict, alone and against main."""

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results_file import load_results, save_results
from accuracy_bot.report import notices
from accuracy_bot.wire.events import BlindSpot
from accuracy_bot.wire.links import LINKS, Departure, LinkFigures, Place
from tests import builders
from tests.builders import results, steady, tensor


def measured(*wrong, outputs="theirs", tensors=None, **kernels):
    """Each of `wrong` is an operator whose kernel is off, and by how much."""
    found = tuple(Departure(50, size, Place(name, source="net.py:7")) for name, size in wrong)
    figures = {"compared": 9, "total": 9, "excess": 50 if wrong else 1, "departures": found}
    links = (
        *(LinkFigures(each, 1, 1) for each in LINKS[:2]),
        LinkFigures("kernels", **figures | kernels),
    )
    return builders.looked_at(
        steady(1), tensors=tensors, look={"links": links}, outputs_hash=outputs
    )


def judged(here, main=None):
    return compare(results(here), main and results(main)).cases[0]


@pytest.mark.parametrize(
    ("main", "change", "verdict"),
    [
        (None, "no_baseline", "fail"),
        (measured(), "new_failure", "fail"),
        (measured(("exp", 0.002)), "known_failure", "pass"),
        (measured(("exp", 0.0001)), "worse", "fail"),
        (measured(("sum", 0.002)), "worse", "fail"),
        (measured(compared=0, error="OutOfMemoryError"), "no_baseline", "incomplete"),
        (builders.sound(outputs_hash="ours"), "known_failure", "pass"),
    ],
)
def test_a_link_that_fails_is_held_against_mains(main, change, verdict):
    found = judged(measured(("exp", 0.003), outputs="ours"), main)
    assert (found.change, found.verdict, found.suggestion) == (change, verdict, None)
    assert (found.diagnosis.cause, found.diagnosis.source) == ("bug", "net.py:7")


def test_two_attempts_with_no_hash_of_their_outputs_do_not_have_the_same_bits():
    main = measured(compared=0, error="OutOfMemoryError", outputs=None)
    assert judged(measured(("exp", 0.003), outputs=None), main).verdict == "incomplete"


@pytest.mark.parametrize(
    ("check", "call", "verdict"),
    [
        ("other_values", "other_values", "pass"),
        ("further_inputs", "other_values", "pass"),
        ("further_inputs", "judged", "incomplete"),
        ("envelope", "judged", "incomplete"),
    ],
)
def test_links_explain_no_flip_that_the_worker_began_to_doubt(check, call, verdict):
    """It does so under CUDA graphs, and in a model with nothing that could flip."""
    gradient = tensor(5e-4, 1e-6, name="weight.grad", role="gradient", close_at=1e-4)
    unfinished = {"check": check, "call": call, "reason": "No.", "is_refused": True}
    look = {"links": [LinkFigures(each, 1, 1) for each in LINKS], "unfinished": [unfinished]}
    here = builders.looked_at(gradient, look=look, of=builders.case(mode="training"))
    assert judged(here).verdict == verdict


@pytest.mark.parametrize("spots", [(), (BlindSpot("recompile_limit", "forward"),)])
def test_a_run_that_checked_only_parts_of_its_cases_says_so(spots):
    said = notices.general(compare(results(measured().model_copy(update={"blind_spots": spots}))))
    assert ("This run checked no case in full." in said) == bool(spots)


def test_a_known_fault_hides_no_new_one():
    found = judged(measured(("exp", 0.003), ("sum", 0.003)), measured(("exp", 0.003)))
    assert (found.verdict, "sum" in found.finding.message) == ("fail", True)


@pytest.mark.parametrize(
    ("error", "kernels", "cause"),
    [
        (0.0024, {}, "rounding"),
        (0.0024, {"gaps": ("cond",)}, None),
        (0.0024, {"error": "OutOfMemoryError"}, None),
        (0.9, {}, None),
        (float("nan"), {}, None),
    ],
)
def test_a_failure_is_rounding_only_if_it_is_slight_and_every_link_holds(error, kernels, cause):
    found = judged(measured(tensors=[tensor(error)], **kernels))
    assert (found.diagnosis and found.diagnosis.cause) == cause
    assert bool(found.suggestion and found.suggestion.backed) == bool(cause)


def test_links_survive_a_file_with_an_infinite_excess(tmp_path):
    saved = results(measured(("exp", float("inf")), excess=float("inf")))
    save_results(saved, tmp_path / "results.json")
    assert load_results(tmp_path / "results.json") == saved
