import pytest

from accuracy_bot.diagnose.cause import Experiments, decide, excess
from accuracy_bot.judge.status import assess
from tests.builders import attempt, case, crashed, passing, tensor

CLEAN = assess(passing())


def experiments(error, moved=0.1, least_ratio=None, size=1.0, **more):
    """A bfloat16 failure where eager's error is 0.01 and rounding explains `moved`."""
    figures = tensor(error, 0.01, least_ratio=least_ratio, reference_rms=size)
    judged = assess(attempt(figures, of=case(dtype="bfloat16")))
    found = excess(judged.failing, {"output": moved} if moved else {}, judged)
    return Experiments(judged, judged.failing, found, **more)


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (experiments(0.1, float32=CLEAN, remedy="freezing off"), "rounding"),
        # Passing in float32 proves nothing alone, and neither does an option that hides a bug.
        (experiments(0.1, float32=CLEAN), "undetermined"),
        (experiments(0.5, float32=CLEAN, remedy="freezing off"), "undetermined"),
        (experiments(5.0, float32=CLEAN, remedy="freezing off"), "bug"),
        (experiments(0.1, remedy="freezing off"), "undetermined"),
        (experiments(0.1, moved=None, float32=CLEAN, remedy="freezing off"), "undetermined"),
        # Gone on another input: no proof of a bug, and still too large for rounding.
        (experiments(5.0, least_ratio=1, float32=CLEAN, remedy="freezing off"), "undetermined"),
        (experiments(0.1, float32=CLEAN, float32_excess=experiments(50.0).excess), "bug"),
        # The true value is zero, so this is noise here as it is for a finding.
        (experiments(0.3, moved=0.01, size=1e-9), "undetermined"),
        (experiments(0.3, moved=0.01), "bug"),
        (Experiments(assess(crashed()), ()), "bug"),
    ],
)
def test_cause(found, cause):
    assert decide(found)[0] == cause
