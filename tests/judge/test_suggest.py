import math

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.status import assess, vote
from accuracy_bot.judge.suggest import Refusal, Suggestion, advise, override_for, suggest
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.records.settings import Limits
from accuracy_bot.report.reproduce import overrides_snippet
from tests.builders import attempt, case, crashed, results, rounding, tensor

MULTIPLIER = {"small_tensor_multiplier": True}


def advice(*attempts, diagnosis=None):
    return suggest(vote([assess(each) for each in attempts]), diagnosis)


@pytest.mark.parametrize(
    ("compiled", "eager", "elements", "tolerance", "expected"),
    [
        pytest.param(0.09441, 0.02971, 1536, 0.04, {"tolerance": 0.08}, id="sebotnet33ts_256"),
        pytest.param(0.01803, 0.00537, 2, 0.01, {"tolerance": 0.02}, id="Deberta"),
        pytest.param(0.02798, 0.00730, 384, 0.01, {"tolerance": 0.08}, id="gluon_inception_v3"),
        pytest.param(0.29754, 0.05205, 1, 0.04, MULTIPLIER, id="mobilenetv3_large_100"),
        pytest.param(0.01278, 0.00246, 256, 0.001, MULTIPLIER, id="yolov3"),
        pytest.param(0.00096, 0.00009, 2, 0.001, {"tolerance": 0.01}, id="timm_efficientdet"),
    ],
)
def test_the_failures_of_pytorch_pull_129941(compiled, eager, elements, tolerance, expected):
    failure = attempt(
        tensor(compiled, eager, shape=(elements,)), limits=Limits(tolerance=tolerance)
    )
    assert failure.status == "fail_accuracy"
    assert advice(failure).limits == expected


def test_a_rung_over_ten_times_the_current_one_is_flagged():
    assert advice(attempt(tensor(0.006))) == Suggestion(0.04, large_step=True)


def test_every_tensor_of_every_attempt_counts():
    worse = attempt(tensor(0.0022), tensor(0.0029, name="other"))
    assert advice(rounding(), worse).tolerance == 0.01


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (crashed(), "did not run"),
        (crashed(status="timeout"), "did not run"),
        (crashed(status="not_bitwise_equivalent"), "two runs differ"),
        (attempt(tensor(math.nan, compiled_nans=1, close_at=math.inf)), "NaN"),
        (attempt(tensor(math.inf, compiled_infs=1, close_at=math.inf)), "inf"),
        (attempt(tensor(0.00051, 0.00001)), "far beyond"),
        (attempt(tensor(0.0002, 0.0)), "far beyond"),
        (attempt(tensor(0.3, 0.01)), "no tolerance up to"),
        (attempt(tensor(0.0024, reference_rms=0.0025)), "zeros would pass"),
        (attempt(tensor(0.0024, zeros_close_at=0.004)), "zeros would pass"),
        (attempt(tensor(mismatch="float32[2] in eager, float16[2] compiled")), "another form"),
        (attempt(tensor(None, None, close_at=0.0015, dtype="int64")), "no float64 reference"),
        (attempt(tensor(close_at=0.0015, cosine=0.9), no_reference=True), "no float64 reference"),
    ],
)
def test_no_bump_is_offered_for(failure, reason):
    refusal = advice(failure)
    assert isinstance(refusal, Refusal)
    assert reason in refusal.reason


def test_one_crash_among_the_attempts_rules_out_a_bump():
    assert isinstance(advice(rounding(), crashed(status="worker_fail")), Refusal)


def test_a_diagnosis_withdraws_or_backs_a_suggestion():
    def diagnosed(cause):
        return advice(rounding(), diagnosis=Diagnosis(case=case(), cause=cause))

    assert isinstance(diagnosed("bug"), Refusal)
    assert diagnosed("rounding").basis == "diagnosed as rounding"
    assert diagnosed("undetermined").basis == "cause not checked"


def test_rounding_that_no_tolerance_covers_has_a_next_step_of_its_own():
    outcome = vote([assess(attempt(tensor(0.3, 0.01)))])
    proved, unknown = (
        advise(outcome, Diagnosis(case=case(), cause=cause), None)
        for cause in ("rounding", "undetermined")
    )
    assert proved.reason == f"diagnosed as rounding, but {unknown.reason}"
    assert "emulate_precision_casts" in proved.next_step
    assert unknown.next_step.startswith("Find the cause")


TENSORS = st.builds(
    lambda eager, ratio, shape, dtype, close_at: tensor(
        eager * ratio, eager, shape=shape, dtype=dtype, close_at=close_at
    ),
    st.floats(1e-5, 0.005),
    st.floats(0.5, 12),
    st.sampled_from([(), (10,), (500,), (999,), (8, 1000), (64, 64, 1, 1)]),
    st.sampled_from(["float32", "bfloat16"]),
    st.floats(0.002, 1),
)


def test_pasting_a_suggestion_into_the_config_always_passes():
    applied = []

    @settings(max_examples=300)
    @given(
        st.lists(st.lists(TENSORS, min_size=1, max_size=4), min_size=1, max_size=3),
        st.sampled_from([1e-6, 0.001, 0.01, 0.04]),
        st.booleans(),
    )
    def check(tensors_of_attempts, tolerance, small):
        limits = Limits(tolerance=tolerance, small_tensor_multiplier=small)
        run = results(*(attempt(*tensors, limits=limits) for tensors in tensors_of_attempts))
        (result,) = compare(run).cases
        event(f"suggested: {result.suggestion is not None}")
        if result.suggestion:
            profile = f"{{tolerance: {tolerance}, small_tensor_multiplier: {small}}}"
            snippet = overrides_snippet([override_for(case(), result.outcome, result.suggestion)])
            config = parse_config(f"profiles: {{infer: {profile}}}\n{snippet}".encode(), "config")
            (after,) = compare(run, config=config).cases
            assert (after.outcome.status, after.outcome.failures) == ("pass", 0)
            applied.append(next(iter(result.suggestion.limits)))

    check()
    assert min(applied.count("tolerance"), applied.count("small_tensor_multiplier")) >= 5
