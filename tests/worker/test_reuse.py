"""A pull request takes over main's figures only where no bit of any call has changed."""

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.config import load_config
from accuracy_bot.records.results import Results, UnfinishedCheck
from accuracy_bot.records.results_file import load_results, save_results
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.pool import measure_all
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.reuse import reusable
from accuracy_bot.runner.session import open_session
from tests.command import MODELS, write_suite

FILE = str(MODELS.with_name("reuse_models.py"))
EAGER, TRAINING, DYNAMIC = {"backend": "eager"}, {"mode": "training"}, {"dynamic": "batch"}
SAME = {
    "inference": ("net", EAGER),
    "training": ("net", EAGER | TRAINING | {"optimizer": "sgd"}),
    "sizes": ("net", EAGER | DYNAMIC),
}
ONE_BIT = {
    **{f"call_{n}": ("net", {"backend": f"bit_in_call_{n}"} | DYNAMIC) for n in range(1, 6)},
    "gradient": ("net", TRAINING | {"backend": "bit_in_gradient"}),
    "weights": ("other_weights", EAGER),
    "eager": ("other_eager", EAGER),
    "spoilt_by_the_compile": ("net", {"backend": "spoils_eager"}),
}
WRONG = {
    "known": ("net", {"backend": "always_wrong"}),
    "once": ("net", {"backend": "wrong_in_call_3"}),
    "shared": ("two_outputs", {"backend": "shares_outputs"}),
}


@pytest.fixture(scope="module")
def case_results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reuse")
    cases = {
        name: (f"{FILE}:{model}", settings | {"setup": FILE})
        for name, (model, settings) in (SAME | ONE_BIT | WRONG).items()
    }
    config = load_config(folder / write_suite(folder, cases))

    def measure(baseline):
        request = Request(config=config, baseline=baseline, device="cpu", cache_dir=folder)
        with open_session(request, folder / "logs") as session:
            tasks = [task for task in session.tasks if not task.limits.skip]
            attempts = [a for _, each in measure_all(session, tasks) for a in each.attempts]
        save_results(Results(attempts=attempts), folder / "results.json")
        return load_results(folder / "results.json")

    main = measure(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IS_PR", "1")
        return {each.case.profile: each for each in compare(measure(main), main).cases}


def attempts(result):
    return result.baseline.shown.attempt, result.outcome.shown.attempt


@pytest.mark.parametrize("name", SAME)
def test_the_same_bits_get_mains_figures(case_results, name):
    main, here = attempts(case_results[name])
    assert (main.reused, here.reused, case_results[name].verdict) == (False, True, "pass")
    assert (here.tensors, here.close_look) == (main.tensors, main.close_look)


@pytest.mark.parametrize("name", ONE_BIT)
def test_one_other_bit_is_measured_in_full(case_results, name):
    main, here = attempts(case_results[name])
    assert here.complete and here.close_look.tensors and not here.close_look.unfinished
    assert not here.reused and here.call_hashes != main.call_hashes


@pytest.mark.parametrize(
    ("name", "reused", "change"),
    [
        ("known", True, "known_failure"),
        ("once", False, "new_failure"),
        ("shared", True, "new_failure"),
    ],
)
def test_no_finding_is_lost(case_results, name, reused, change):
    result = case_results[name]
    assert (attempts(result)[1].reused, result.change) == (reused, change) and result.finding


def test_only_a_whole_measurement_of_the_same_settings_is_offered(case_results):
    main, here = attempts(case_results["inference"])
    task = Task(main.case, main.settings, main.limits)

    def offered(*given):
        return reusable(task, Results(attempts=list(given)))

    assert offered(main) == main
    unfinished = main.close_look.model_copy(
        update={"unfinished": (UnfinishedCheck(check="envelope", reason="No memory."),)}
    )
    for changes in (
        {"close_look": unfinished},
        {"no_reference": True},
        {"settings": main.settings.model_copy(update={"seed": 1})},
    ):
        assert offered(main.model_copy(update=changes)) is None
    flaky = main.model_copy(update={"call_hashes": ("other",)})
    assert offered(here) is offered(summarise(main)) is offered(flaky, main) is None
