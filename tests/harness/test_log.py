import gzip
import math
import textwrap
import tracemalloc

import pytest

from accuracy_bot.harness import entry, stream
from accuracy_bot.harness.importing import import_files
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.settings import Case, Limits
from accuracy_bot.wire.figures import Figures
from tests.harness.shapes import LOG, RMSE, SAVED, facts, statuses

FIGURES = Figures("", "float32", (64, 3), 0.033, 0.01, multiplier=3.0)


def prefixed(prefix):
    return lambda text: textwrap.indent(text, prefix)


SAVED_LOGS = SAVED | {
    "actions": prefixed("2026-08-01T10:00:00.1234567Z "),
    "gh run view": prefixed("test (cuda)\tRun tests\t2026-08-01T10:00:00.1234567Z "),
    "jenkins": prefixed("[2026-08-01T10:00:00.123Z] "),
    "clock": prefixed("10:00:00 "),
    "compose": prefixed("runner-1  | "),
    "rank": prefixed("[rank0]: "),
    "quoted": prefixed("> "),
    "indented": prefixed("    "),
    "fenced": lambda text: f"It fails:\n```\n{text}```\n",
    "colour": lambda text: "\x1b[0m" + text.replace("\n", "\x1b[0m\n\x1b[1;31m"),
    "colour in a pager": lambda text: text.replace("\n", "^[[0m\n"),
    "capitals": lambda text: text.replace("pass", "PASS").replace("cuda train", "CUDA Train"),
    "hard spaces": lambda text: text.replace(" ", "\xa0"),
    "latin-1 noise": lambda text: b"caf\xe9\n" + text.encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "endless progress bar": lambda text: text.replace("loading", "#" * 300_000),
}


def test_a_log_gives_models_statuses_figures_and_limits(imported):
    results = imported(LOG)
    assert statuses(results) == [("alpha", "pass"), ("beta", "fail_accuracy")]
    passed, failed = results.attempts
    assert failed.case == Case(model="beta", device="cuda", mode="training")
    assert list(failed.tensors) == [FIGURES._replace(name="stem.weight.grad")]
    assert failed.limits == Limits(tolerance=0.01)
    assert (results.scope, failed.settings, failed.complete) == ("import", None, False)
    assert (passed.limits, len(passed.tensors), passed.graph_breaks) == (None, 0, None)


@pytest.mark.parametrize("way", SAVED_LOGS)
def test_however_a_log_is_saved_it_reads_the_same(imported, way):
    assert facts(imported(SAVED_LOGS[way](LOG))) == facts(imported(LOG))


@pytest.mark.parametrize(
    ("ending", "figures", "limits"),
    [
        ("", Figures("", None, None, 0.033, 0.01), None),
        (" and shape=torch.Size([])", Figures("", None, (), 0.033, 0.01), None),
        (
            " and shape=torch.Size([5]). res.dtype: torch.bfloat16, multiplier: 10.000000, "
            "tol: 0.040000, use_larger_multiplier_for_smaller_tensor: 1",
            Figures("", "bfloat16", (5,), 0.033, 0.01, multiplier=10.0),
            Limits(tolerance=0.04, small_tensor_multiplier=True),
        ),
    ],
)
def test_each_age_of_the_rmse_line_gives_only_what_it_prints(imported, ending, figures, limits):
    line = f"[ERROR] RMSE (res-fp64): 0.03300, (ref-fp64): 0.01000{ending}\n42 more lines\n"
    (attempt,) = imported(line).attempts
    assert (attempt.case.model, attempt.status) == ("unnamed in job.log", "fail_accuracy")
    assert (list(attempt.tensors), attempt.limits) == ([figures], limits)


def test_the_rmse_line_may_be_wrapped_anywhere(imported):
    for cut in range(1, len(RMSE)):
        text = f"cpu eval m\n{RMSE[:cut]}\n  {RMSE[cut:]}\nfail_accuracy\n"
        (attempt,) = imported(text).attempts
        assert (list(attempt.tensors), attempt.limits.tolerance) == ([FIGURES], 0.01), cut


def test_nan_and_inf_are_kept(imported):
    (tensor,) = imported("RMSE (res-fp64): inf, (ref-fp64): nan").attempts[0].tensors
    assert math.isinf(tensor.compiled_rmse) and math.isnan(tensor.eager_rmse)


def test_a_line_cut_short_fails_with_no_figures(imported):
    (attempt,) = imported("cuda eval m\nRMSE (res-fp64): 0.033").attempts
    assert (attempt.status, list(attempt.tensors)) == ("fail_accuracy", [Figures("")])


@pytest.mark.parametrize(
    ("start", "device", "mode"),
    [
        (f"xpu  eval  {'m.v1':34} ", "xpu", "inference"),
        (f"cuda train {'m.v1':34} {'nightly':26}\n", "cuda", "training"),
        ("loading model: 0it [00:00, ?it/s]cpu  eval  m.v1\n", "cpu", "inference"),
        (f"widget train {'m.v1':34} \n", "widget", "training"),
        (f"Error: ain {'m.v1':34} ", None, "training"),
        (f"Error: al  {'m.v1':34} ", None, "inference"),
        (f"Warning: n {'m.v1':34} ", None, "training"),
    ],
)
def test_spellings_of_the_line_that_starts_a_model(imported, start, device, mode):
    (attempt,) = imported(f"{start}[ERROR] {RMSE}\n").attempts
    assert attempt.case == Case(model="m.v1", device=device, mode=mode)
    assert list(attempt.tensors) == [FIGURES]


def test_an_old_log_has_the_status_on_the_models_line(imported):
    assert statuses(imported(f"cuda eval  {'m':34} PASS\n")) == [("m", "pass")]


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "Segmentation fault (core dumped)\n",
        "cuda train next\npass\n",
        "Traceback (most recent call last):\n    pass\nKilled\n",
        "##[error]Process completed with exit code 137.\nPASS\n",
        f"{RMSE}\nRun failed with return code:  -11\n",
    ],
)
def test_a_model_that_never_finishes_is_a_crash(imported, rest):
    results = imported(f"cuda train m\n{rest}")
    assert statuses(results)[0] == ("m", "worker_fail")
    (result, *_) = compare(results, imported("cuda train m\npass\n")).cases
    assert (result.change, result.suggestion) == ("new_failure", None)


@pytest.mark.parametrize("line", ["Run failed with return code:  -9", "TIMEOUT\ntimeout"])
def test_a_model_that_dies_before_it_is_named_is_not_lost(imported, line):
    results = imported(f"cuda train alpha\npass\n{line}\ncuda train gamma\npass\n")
    assert [model for model, _ in statuses(results)] == ["alpha", "unnamed in job.log", "gamma"]
    assert compare(results).verdict == "fail"
    assert compare(results, on_pull_request=True).verdict == "incomplete"


def test_a_crash_keeps_its_last_exception(imported):
    log = "cuda eval m\nKeyError: 1\ntorch._inductor.exc.InductorError: no kernel\nfail_to_run\n"
    assert imported(log).attempts[0].error == "torch._inductor.exc.InductorError: no kernel"


@pytest.mark.parametrize("space", [" ", "\n"])
def test_a_passing_tensor_is_no_failure_and_no_pass(imported, space):
    results = imported(f"OK at conv_1:{space}{RMSE}\n")
    assert (results.attempts, compare(results).verdict) == ([], "incomplete")


def test_a_failure_after_a_passing_tensor_counts(imported):
    results = imported(f"OK at conv_1: {RMSE}\n{RMSE}\n")
    assert statuses(results) == [("unnamed in job.log", "fail_accuracy")]


def test_comparisons_without_a_reference(imported):
    cosine, eager = imported(
        "xpu train a\nWARNING:common:fp64 golden ref were not generated for a.\n"
        "W utils.py:1] Similarity score=0.95\nE utils.py:2] Accuracy failed for key name inner\n"
        "E utils.py:2] Accuracy failed for key name outer\nfail_accuracy\n"
        "xpu train b\nE utils.py:3] Accuracy failed: allclose not within tol=0\n"
    ).attempts
    assert cosine.no_reference and list(cosine.tensors) == [Figures("inner", cosine=0.95)]
    assert eager.status == "eager_two_runs_differ"


def test_a_model_that_passes_on_a_majority_of_runs_passes_with_a_warning(imported):
    (attempt,) = imported(f"cuda train m\n{RMSE}\npass\n").attempts
    assert (attempt.status, len(attempt.tensors), len(attempt.warnings)) == ("pass", 0, 1)


def test_unnamed_failures_do_not_vote_together(imported):
    results = imported({"a/x.log": f"{RMSE}\n{RMSE}\n", "b/x.log": RMSE})
    assert len(results.by_case()) == 3


def test_the_harnesss_command_line_gives_the_dtype(imported):
    def job(flags, status="pass"):
        return f"+ python benchmarks/dynamo/timm_models.py {flags}\ncuda train m\n{status}\n"

    results = imported(
        job("--accuracy --float16", "fail_accuracy")
        + job("--performance --float16", "")
        + job("--accuracy --amp")
        + job("--accuracy --amp --amp-dtype=bfloat16")
    )
    assert [(a.case.profile, a.status) for a in results.attempts] == [
        ("training-float16", "fail_accuracy"),
        ("training-amp_fp16", "pass"),
        ("training-amp_bf16", "pass"),
    ]


@pytest.mark.parametrize("flags", [["float16", "float32"], ["float16", "float32", "float32"]])
def test_a_script_printed_before_it_runs_gives_no_dtype(imported, flags):
    script = "".join(f"python timm_models.py --accuracy --{flag}\n" for flag in flags)
    assert imported(f"{script}cuda eval m\npass\n").attempts[0].case.dtype is None


def test_a_script_printed_before_it_runs_hides_no_model(imported):
    script = "python timm_models.py --accuracy\npython timm_models.py --performance\n"
    log = f"{script}cuda eval m\nfail_to_run\ncuda eval m\n1.412x\n"
    assert statuses(imported(log)) == [("m", "fail_to_run")]


def test_an_accuracy_status_counts_whatever_command_came_before(imported):
    log = "python timm_models.py --performance\ncuda eval a\n1.2x\ncuda eval b\nfail_accuracy\n"
    assert statuses(imported(log)) == [("b", "fail_accuracy")]


def test_the_checkers_verdict_adds_only_what_the_log_lacks(imported):
    checked = "{:34}  FAIL:     accuracy=fail_accuracy, expected=pass\n".format
    results = imported(LOG + checked("beta") + checked("gamma"))
    assert statuses(results)[1:] == [("beta", "fail_accuracy"), ("gamma", "fail_accuracy")]


def test_the_maintainers_choices_come_from_the_printed_limits(imported):
    def suggestion(compiled, eager, shape, tolerance):
        line = (
            f"RMSE (res-fp64): {compiled}, (ref-fp64): {eager} and shape=torch.Size([{shape}]). "
            f"res.dtype: torch.float32, multiplier: 3.000000, tol: {tolerance}"
        )
        return compare(imported(line)).cases[0].suggestion.limits

    assert suggestion(0.09441, 0.02971, 1536, 0.04) == {"tolerance": 0.08}
    assert suggestion(0.29754, 0.05205, "", 0.04) == {"small_tensor_multiplier": True}


def test_memory_does_not_grow_with_the_log(write):
    path = write("job.log", "#" * 20_000_000 + "\n" + ("." * 999 + "\n") * 20_000 + LOG)
    tracemalloc.start()
    try:
        results = import_files([path]).results
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(results.attempts) == 2 and peak < 8_000_000


def test_limits_refuse_a_log(imported, monkeypatch):
    monkeypatch.setattr(entry, "MAX_ENTRIES", 3)
    with pytest.raises(InputError, match="limit of 3 results"):
        imported(LOG * 2)
    monkeypatch.setattr(stream, "MAX_LOG_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        imported(gzip.compress(b"." * 2**21))
