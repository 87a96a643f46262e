import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.history import unneeded_overrides
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.config import Config, parse_config
from accuracy_bot.records.settings import Limits
from tests.builders import attempt, broken, case, passing, results, rounding, tensor

TRAINING, BFLOAT16 = case(mode="training"), case(dtype="bfloat16")


def precise(compiled=1e-6, eager=1e-6, of=None, **figures):
    """A passing attempt whose output has an RMS of 1."""
    return attempt(
        tensor(compiled, eager, **{"reference_rms": 1.0, "close_at": 0} | figures), of=of
    )


def change(here, main, history=(), config=None):
    past = [results(summarise(each)) for each in history]
    return compare(results(here), results(main), config, past).cases[0]


@pytest.mark.parametrize(
    ("here", "main", "expected"),
    [
        (precise(2e-5), precise(), "drift"),
        (precise(3e-6), precise(), "unchanged"),
        # As inaccurate on main.
        (precise(2e-5), precise(1.5e-5), "unchanged"),
        # The ratio rose only because eager improved.
        (precise(1e-6, 1e-7), precise(), "unchanged"),
        # A lucky eager run, below one rounding error.
        (precise(1e-7, 1e-10), precise(1e-10, 1e-10), "unchanged"),
        # A flip: huge on this input, and gone on another.
        (precise(2e-3, of=TRAINING, least_ratio=1.1), precise(of=TRAINING), "unchanged"),
        (precise(2e-3, of=TRAINING, role="gradient"), precise(of=TRAINING), "unchanged"),
        (precise(2e-3, of=TRAINING, role="loss"), precise(of=TRAINING), "drift"),
        (precise(2e-5, of=TRAINING, least_ratio=19), precise(of=TRAINING), "drift"),
        # A flip on main does not hide a fault here.
        (
            precise(2e-5, of=TRAINING, least_ratio=19),
            precise(2e-3, of=TRAINING, least_ratio=1),
            "drift",
        ),
        (precise(0.02, 0.01, BFLOAT16), precise(0.01, 0.01, BFLOAT16), "drift"),
        (precise(0.02, 0.01, BFLOAT16, shape=(3,)), precise(0.01, 0.01, BFLOAT16), "unchanged"),
    ],
)
def test_drift(here, main, expected):
    assert here.status == "pass"
    assert change(here, main).change == expected


def test_a_gradient_too_small_for_the_tolerance_is_counted_and_covered():
    small = {"reference_rms": 1e-6, "zeros_close_at": 3e-6, "of": TRAINING}
    result = change(precise(1e-6, 1e-12, **small), precise(1e-12, 1e-12, **small))
    assert (result.outcome.status, result.change) == ("pass", "drift")
    assert result.outcome.shown.blind_tensors == 1


def test_drift_warns_unless_it_is_configured_to_fail():
    assert change(precise(2e-5), precise()).verdict == "pass"
    assert change(precise(2e-5), precise(), config=Config(drift="fail")).verdict == "fail"


def test_other_weights_leave_drift_unchecked():
    result = change(precise(2e-5).model_copy(update={"weights_hash": "new"}), precise())
    assert (result.change, result.drift_unchecked) == ("unchanged", True)


def test_swings_in_history_excuse_drift_but_one_old_regression_does_not():
    high, low = precise(2e-5), precise()
    assert change(high, low, [low, high, low, high, low]).change == "unchanged"
    assert change(high, low, [low, high, high, low]).change == "drift"


def test_a_known_failure_that_grows_is_worse():
    assert change(broken(), rounding()).change == "worse"
    assert change(broken(), summarise(rounding())).verdict == "fail"
    assert change(attempt(tensor(0.004)), rounding()).change == "known_failure"
    elsewhere = attempt(tensor(0.9), tensor(0.1, name="other"))
    assert change(elsewhere, attempt(tensor(0.9), tensor(name="other"))).change == "worse"


def test_history_marks_a_case_flaky_only_when_it_flips_and_never_turns_it_green():
    flipping = [passing(), rounding(), passing(), rounding(), passing()]
    result = change(rounding(), passing(), flipping)
    assert (result.change, result.verdict) == ("flaky", "fail")
    assert "failed 2 of its last 5" in result.reason
    assert change(rounding(), passing(), flipping[:3]).change == "new_failure"
    assert change(broken(), passing(), flipping).change == "new_failure"


def test_an_override_that_main_has_not_needed_gets_the_tightest_value_that_passes():
    config = parse_config(b"overrides: [{model: dpn107, tolerance: 0.08}]", "config")
    # The second tensor is the worst only under a tighter tolerance.
    tensors = tensor(0.19, 0.1), tensor(0.0004, 0.00001, name="other")
    history = [results(summarise(attempt(*tensors, limits=Limits(tolerance=0.08))))] * 10
    (found,) = unneeded_overrides(history, config)
    assert (found.current, found.tighter, found.runs) == ("tolerance 0.08", "tolerance 0.005", 10)
    assert not unneeded_overrides(history[:9], config)
    needed = results(summarise(attempt(tensor(0.01), limits=Limits(tolerance=0.08))))
    assert not unneeded_overrides([needed, *history], config)
