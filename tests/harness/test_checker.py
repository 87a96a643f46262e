"""The summaries that end a job's log, and what else a log says between and after its models."""

import json

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import Config
from accuracy_bot.records.results_file import load_results, save_results
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.markdown import render_report
from tests.harness.shapes import statuses

PASSED = "cuda eval  alpha                              \npass\n"
FAILING = "cuda eval  alpha                              \n{}\nfail_accuracy\n"
LOADING = "loading model: 0it [00:00, ?it/s]"
CHECKER = """\
alpha            PASS
beta             XFAIL
gamma            FAIL:     accuracy=fail_to_run, expected=pass
delta            IMPROVED: accuracy=pass, expected=fail_accuracy
epsilon          FAIL_BUT_FLAKY: accuracy=fail_accuracy, expected=pass
zeta             MISSING_EXPECTED: accuracy=pass, expected=None
eta              MISSING_ACCURACY: accuracy=None, expected=pass
gamma            PASS
"""


def changes(*arguments):
    return {each.case.model: (each.change, each.verdict) for each in compare(*arguments).cases}


def test_what_a_checker_expected_is_the_baseline_unless_another_is_given(imported, tmp_path):
    save_results(imported({"job.log": CHECKER}), tmp_path / "saved.json")
    results = load_results(tmp_path / "saved.json")
    assert changes(results) == {
        "alpha": ("unchanged", "pass"),
        "beta": ("known_failure", "pass"),
        "gamma": ("new_failure", "fail"),
        "delta": ("fixed", "pass"),
        "epsilon": ("no_baseline", "incomplete"),
        "zeta": ("no_baseline", "pass"),
        "eta": ("not_measured", "incomplete"),
    }
    assert "expects it to fail" in render_report(compare(results))
    main = imported({"main.csv": "name,accuracy\nbeta,pass\ngamma,fail_to_run\n"})
    against_main = changes(results, main)
    assert (against_main["beta"][0], against_main["gamma"][0]) == ("not_measured", "known_failure")


def test_a_failure_that_the_checker_expected_keeps_the_logs_status(imported):
    results = imported({"job.log": FAILING.format("") + "alpha     XFAIL\n"})
    assert (statuses(results), compare(results).verdict) == ([("alpha", "fail_accuracy")], "pass")


def test_intels_summary_and_list_of_names(imported):
    summary = "Real failed models: 2 [['alpha', 'timeout'], ['beta', 'OOM']]\n" * 2
    results = imported({"job.log": summary, "names.txt": "alpha\nbeta\ngamma\n"})
    assert statuses(results) == [("alpha", "timeout"), ("beta", "OOM")]
    assert changes(results)["gamma"] == ("not_measured", "incomplete")


@pytest.mark.parametrize(
    "line",
    [
        "Dynamo produced 3 graphs covering 9 ops with 2 graph breaks (1 unique)",
        "dev,name,accuracy,graph_breaks\ncuda,alpha,pass,2",
        "alpha     FAIL:     graph_breaks=2, expected=1",
    ],
)
def test_a_log_gives_graph_breaks(imported, line):
    assert imported({"job.log": PASSED + line}).attempts[0].graph_breaks == 2


def test_a_checkers_graph_breaks_are_held_against_its_own(imported):
    rise = "alpha     FAIL:     graph_breaks=2, expected=1\n"
    comparison = compare(imported({"job.log": PASSED + rise}), None, Config(graph_breaks="fail"))
    (case,) = json.loads(render_json(comparison))["cases"]
    assert (case["verdict"], case["baseline_graph_breaks"], case["graph_breaks"]) == ("fail", 1, 2)
    # That checker alone does not say that alpha is accurate.
    assert compare(imported({"job.log": f"{rise}beta     PASS\n"})).verdict == "incomplete"


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [
        (f"{LOADING}Segmentation fault (core dumped)", "incomplete"),
        (f"{LOADING}\nKilled\n##[error]Process completed with exit code 137.", "incomplete"),
        (LOADING, "incomplete"),
        (f"{LOADING}\n##[error]The operation was canceled.", "incomplete"),
        (f"{LOADING}\nRuntimeError: Failed to load model b\n{LOADING}\n{PASSED}", "incomplete"),
        (f"{LOADING}\nOSError: no answer, so trying again\n{LOADING}\n{PASSED}", "pass"),
        (f"{LOADING}\n{PASSED}##[error]Process completed with exit code 1.", "pass"),
    ],
)
def test_a_job_that_dies_while_it_loads_a_model_is_not_green(imported, ending, verdict):
    assert compare(imported({"job.log": PASSED + ending}), on_pull_request=True).verdict == verdict


@pytest.mark.parametrize(
    ("ending", "added"),
    [
        ("dev,name,batch_size,accuracy,graph_breaks\ncuda,beta,0,timeout", ["timeout"]),
        ("dev,name,batch_size,tag,accuracy\ncuda,beta,0,infra_error,0", ["infra_error"]),
        ("dev,name,batch_size,accuracy\ncuda,alpha,8,pass", []),
        ("name,accuracy,graph_breaks\nbeta,timeout,0", []),
        ("Error: 1 models have accuracy status regressed:\n    beta", ["infra_error"]),
        ("Real failed models: 2 [['beta', 'OOM'], ['gam\nma', 'OOM']]", ["OOM", "infra_error"]),
        ("Real failed models: 0 []", []),
        (
            "beta   FAIL:   accuracy=pass_due_to_skip, expected=pass\n"
            "Error: 1 models have accuracy status regressed:\n    beta",
            ["pass_due_to_skip"],
        ),
    ],
)
def test_a_failure_that_only_a_printed_csv_or_a_count_shows_is_kept(imported, ending, added):
    results = imported({"job.log": PASSED + ending})
    assert [attempt.status for attempt in results.attempts] == ["pass", *added]


@pytest.mark.parametrize(("graphs", "warnings"), [(0, 1), (1, 0)])
def test_a_log_warns_of_a_pass_with_no_graph(imported, graphs, warnings):
    log = f"{PASSED}Dynamo produced {graphs} graphs covering 0 ops"
    assert len(imported({"job.log": log}).attempts[0].warnings) == warnings


@pytest.mark.parametrize(
    ("counts", "verdict"), [("0,1", "incomplete"), ("0,0", "pass"), ("2,1", "pass")]
)
def test_a_pass_that_fell_back_to_eager_with_no_graph_is_not_checked(imported, counts, verdict):
    text = f"dev,name,accuracy,unique_graphs,fallbacks_to_eager\ncpu,alpha,pass,{counts}\n"
    main = imported({"main.csv": "name,accuracy\nalpha,pass\n"})
    assert compare(imported({"job.csv": text}), main).verdict == verdict


@pytest.mark.parametrize(
    "log",
    [
        "KeyError: 'early'\nMemoryError: no room\nfail_to_run\n",
        "cpu  eval  alpha   \nMemoryError: no room\nRuntimeError: Eager run failed\nOOM\n",
    ],
)
def test_a_crash_keeps_the_error_that_says_why(imported, log):
    assert imported({"job.log": log}).attempts[0].error == "MemoryError: no room"


def rmse(compiled):
    return (
        f"RMSE (res-fp64): {compiled}, (ref-fp64): 0.00020 and shape=torch.Size([8]). "
        "res.dtype: torch.float32, multiplier: 3.000000, tol: 0.001000"
    )


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("dtype mismatch torch.float32, torch.float16", "the dtypes differ"),
        ("fp64 golden ref were not generated for alpha.", "no float64 reference"),
        (rmse("0.00070"), "tolerance=0.002"),
        (rmse("0.00050"), "does not give its limits"),
    ],
)
def test_the_advice_fits_what_the_log_shows(imported, line, advice):
    (found,) = compare(imported({"job.log": FAILING.format(line)})).cases
    assert advice in repr(found.advice)


def test_a_model_that_is_newly_skipped_is_shown(imported):
    ran, skipped = (
        imported({"job.csv": f"name,accuracy\nalpha,{status}\nbeta,pass\n"})
        for status in ("pass", "pass_due_to_skip")
    )
    assert "no longer checked:** `alpha`" in render_report(compare(skipped, ran))
    assert "Newly skipped" not in render_report(compare(skipped, skipped))
