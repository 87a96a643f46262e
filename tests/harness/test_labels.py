"""Runs that a report tells apart are cases, and only those that it shows to be repeats vote."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from accuracy_bot.harness.expected import update_expected
from accuracy_bot.harness.labels import Labels, parse_heading, parse_label
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import merge
from accuracy_bot.report.markdown import render_report
from tests.harness.shapes import RMSE

FAIL = "fail_accuracy"
MAIN = {"main.csv": "name,accuracy\nm,pass\n"}
THREE = [
    ("m", "training", "amp_bf16", FAIL),
    ("m", "training", "float32", "pass"),
    ("m", "inference", "float32", "pass"),
]


def read(results):
    return [(a.case.model, a.case.mode, a.case.dtype, a.status) for a in results.attempts]


def runs(*statuses, mode="train"):
    return "".join(f"cuda {mode} m\n{status}\n" for status in statuses)


@pytest.mark.parametrize(
    "text",
    [
        "Suite,Dtype,Mode,Model,Accuracy\ntorchbench,amp_bf16,training,m,fail_accuracy\n"
        "torchbench,float32,training,m,pass\ntorchbench,float32,inference,m,pass\n",
        "precision,mode,name,status,suite\nAMP BF16,train,m,fail_accuracy,TorchBench\n"
        "fp32,train,m,pass,TorchBench\nfp32,eval,m,pass,TorchBench\n",
        "Category,Model,Accuracy\ntorchbench_amp_bf16_training,m,fail_accuracy\n"
        "torchbench_float32_training,m,pass\ntorchbench_float32_inference,m,pass\n",
        "job,name,result\ntraining/amp-bf16/torchbench,m,fail_accuracy\n"
        "training/fp32/torchbench,m,pass\ninference/fp32/torchbench,m,pass\n",
        "torchbench amp_bf16 training\nname,accuracy\nm,fail_accuracy\n"
        "float32 training\nname,accuracy\nm,pass\n# inference\nm,pass\n",
    ],
    ids=["columns", "other words", "category", "any label", "titles"],
)
def test_a_tables_labels_make_cases(imported, text):
    results = imported({"t.csv": text})
    assert (read(results), len(results.plan)) == (THREE, 3)
    assert {attempt.suite for attempt in results.attempts} == {"torchbench"}
    assert compare(results, imported(MAIN)).verdict == "fail"


def test_an_option_neither_drops_nor_relabels_a_labelled_row(imported):
    text = "dtype,name,accuracy\nfloat16,m,OOM\nfloat32,m,pass\n"
    found = read(imported({"t.csv": text}, dtype="float32"))
    assert found == [("m", None, "float16", "OOM"), ("m", None, "float32", "pass")]


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("timm_models_bfloat16_training", ("timm_models", "training", "bfloat16")),
        ("HF amp_fp16 inference", ("huggingface", "inference", "amp_fp16")),
        ("\uff46\uff50\uff11\uff16 training", (None, "training", "float16")),
        ("amp training", (None, "training", None)),
        ("float16 and bfloat16 training", (None, "training", None)),
        ("pretrained_float8", (None, None, None)),
    ],
)
def test_a_label_gives_only_what_it_says(text, known):
    assert parse_label(text, "label")[:3] == known


@pytest.mark.parametrize(
    "line",
    ["UserWarning: float16 training is slow", "# float16 training has been failing since May"],
)
def test_a_remark_is_no_heading(line):
    assert not (parse_heading(line) or Labels()).known


@pytest.mark.parametrize(
    "heading",
    ["==== Summary for timm_models {} accuracy ====", "## {}", "Running {}", "##[group]{}"],
)
def test_a_heading_labels_the_runs_below_it(imported, heading):
    parts = [runs(FAIL), runs("pass"), runs("pass", mode="eval")]
    log = "".join(
        f"{heading.format(f'{dtype} {mode}')}\n{part}"
        for (_, mode, dtype, _), part in zip(THREE, parts, strict=True)
    )
    assert read(imported(log)) == THREE


def summary(way, *models):
    failed = [[model, FAIL] for model in models]
    heading = f"=== Summary for torchbench {way} accuracy ==="
    return f"{heading}\nReal failed models: {len(failed)} {failed}\n"


def test_each_summary_has_its_own_cases_and_its_own_count(imported):
    log = summary("float16 inference", "a", "b") + summary("float16 training", "a")
    again = f"Summary of only failed models:\nReal failed models: 1 [['b', '{FAIL}']]\n"
    assert read(imported(log + again)) == [
        ("a", "inference", "float16", FAIL),
        ("b", "inference", "float16", FAIL),
        ("a", "training", "float16", FAIL),
    ]
    cut = imported(log.replace("models: 1", "models: 2"))
    assert cut.attempts[-1].status == "infra_error"


def test_a_summary_below_its_runs_does_not_label_the_next_ones(imported):
    log = (
        runs(FAIL)
        + summary("float16 training", "m")
        + runs("pass", "pass")
        + summary("float32 training")
    )
    assert read(imported(log)) == [
        ("m", "training", "float16", FAIL),
        *[("m", "training", None, "pass")] * 2,
    ]


COMMAND = "python timm_models.py --accuracy --float16 {}\n"
ROWS = "name,dtype,mode,accuracy,{}\n" + "".join(
    f"m,float16,training,{status},{{}}\n" for status in (FAIL, "pass", "pass")
)


@pytest.mark.parametrize(
    ("name", "text", "cases", "verdict"),
    [
        ("a.log", runs(FAIL, "pass", "pass"), 1, "fail"),
        ("a.log", runs("OOM", "pass"), 1, "fail"),
        ("a.log", runs("pass", "pass"), 1, "pass"),
        ("a.log", "# float16 training\n" + runs(FAIL, "pass", "pass"), 1, "pass"),
        (
            "a.log",
            f"# float16 training\n{runs(FAIL)}# int8 training\n{runs('pass', 'pass')}",
            2,
            "fail",
        ),
        (
            "a.log",
            COMMAND.format("") + runs(FAIL) + COMMAND.format("--only m") + runs("pass", "pass"),
            1,
            "pass",
        ),
        (
            "a.log",
            COMMAND.format("--freezing") + runs(FAIL) + COMMAND.format("") + runs("pass", "pass"),
            2,
            "fail",
        ),
        (
            "a.log",
            COMMAND.format("--freezing") + COMMAND.format("") + runs(FAIL, "pass", "pass"),
            1,
            "fail",
        ),
        ("a.log", runs("pass") + f"dev,name,accuracy\ncuda,m,{FAIL}\n", 2, "fail"),
        ("a.csv", f"dev,name,accuracy\ncuda,m,{FAIL}\ncuda,m,pass\ncuda,m,pass\n", 1, "fail"),
        ("a.csv", ROWS.format("gpu", "x", "x", "x"), 1, "pass"),
        ("a.csv", ROWS.format("compilation_latency", 1.5, 2.5, 3.5), 1, "pass"),
        ("a.csv", ROWS.format("gpu", "x", "y", "y"), 2, "fail"),
        ("a.csv", ROWS.format("batch_size", 1, 8, 8), 2, "fail"),
        ("a.csv", ROWS.format("torch", 2.5, 2.6, 2.6), 1, "fail"),
        ("a.csv", ROWS.format("suite", "timm", "torchbench", "torchbench"), 2, "fail"),
    ],
    ids=range(16),
)
def test_runs_vote_only_where_the_file_shows_repeats(imported, name, text, cases, verdict):
    results = imported({name: text})
    assert (len(results.plan), compare(results, imported(MAIN)).verdict) == (cases, verdict)


@pytest.mark.parametrize(("heading", "verdict"), [("", "fail"), ("# float16 training\n", "pass")])
def test_separate_imports_vote_on_the_same_terms(imported, heading, verdict):
    logs = [f"job {n}\n{heading}{runs(status)}" for n, status in enumerate([FAIL, "pass", "pass"])]
    results = merge(imported(log, dtype="float16") for log in logs)
    assert compare(results, imported(MAIN)).verdict == verdict


@pytest.mark.parametrize("has_main", [False, True])
def test_the_report_says_why_the_passes_do_not_count(imported, has_main):
    comparison = compare(imported(runs(FAIL, "pass", "pass")), imported(MAIN) if has_main else None)
    assert "Nothing shows that the runs are repeats" in render_report(comparison)


def test_a_baselines_failure_in_another_run_excuses_nothing(imported):
    assert compare(imported(runs(FAIL)), imported(runs(FAIL, FAIL, "pass"))).verdict == "incomplete"
    main = imported({"a.csv": ROWS.format("gpu", "x", "y", "y")})
    assert compare(main, main).verdict == "pass"
    assert compare(imported({"a.csv": ROWS.format("gpu", "y", "x", "x")}), main).verdict == "fail"


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.permutations([(FAIL, "x"), ("pass", "y"), ("pass", "y"), ("pass", "z")]),
    st.sampled_from(["gpu", "tag", "category", "dtype", "mode", "suite", ""]),
)
def test_no_order_or_column_lets_other_runs_outvote_a_failure(imported, rows, column):
    text = f"# float16 training\nname,accuracy,{column}\n" + "".join(
        f"m,{s},{v}\n" for s, v in rows
    )
    assert compare(imported({"a.csv": text}), imported(MAIN)).verdict == "fail"


@pytest.mark.parametrize(
    ("heading", "verdict"),
    [
        *((each, "fail") for each in ("# freezing", "=== no cudagraphs ===", "**H100**")),
        *((each, "fail") for each in ("##[group]freezing", "Running int8 training", "# fp8")),
        *((each, "pass") for each in ("# attempt 2", "==========", "Downloading weights")),
    ],
)
def test_runs_do_not_vote_across_a_heading_that_is_not_understood(imported, heading, verdict):
    log = f"# float16 training\n{runs(FAIL)}{heading}\n{runs('pass', 'pass')}"
    assert compare(imported(log), imported(MAIN)).verdict == verdict


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("export TORCHINDUCTOR_FREEZING=1\n", "unset TORCHINDUCTOR_FREEZING\n"),
        ("", "+ pip install --upgrade torch\n"),
        ("NVIDIA_TF32_OVERRIDE=1 ", ""),
        ("/new/bin/", "/old/bin/"),
    ],
)
def test_nor_do_runs_that_were_started_in_other_ways(imported, first, then):
    command = "python torchbench.py --accuracy --training --float16\n"

    def verdict(one, other):
        log = f"{one}{command}{runs(FAIL)}{other}{command}{runs('pass', 'pass')}"
        return compare(imported(log), imported(MAIN)).verdict

    assert (verdict(first, then), verdict("", "")) == ("fail", "pass")


@pytest.mark.parametrize(("comment", "verdict"), [("# freezing", "fail"), ("# rerun 2", "pass")])
def test_nor_do_rows(imported, comment, verdict):
    text = f"# float16 training\nname,accuracy\nm,{FAIL}\n{comment}\nm,pass\nm,pass\n"
    assert compare(imported({"a.csv": text}), imported(MAIN)).verdict == verdict


def test_nor_does_a_label_below_such_a_heading_or_another_job(imported):
    parts = {"freezing": runs(FAIL), "plain": runs("pass", "pass")}
    jobs = [f"# {way}\n# float16 training\n{part}" for way, part in parts.items()]
    assert compare(imported("".join(jobs)), imported(MAIN)).verdict == "fail"
    assert compare(merge(map(imported, jobs)), imported(MAIN)).verdict == "fail"


def test_a_banner_above_all_runs_or_within_one_leaves_them_repeats(imported):
    log = "# float16 training\n=== start ===\n" + runs(f"=== dump ===\n{FAIL}", "pass", "pass")
    assert compare(imported(log), imported(MAIN)).verdict == "pass"


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": f"name,dtype,accuracy\nm,int8,{FAIL}\n"},
        {"a.csv": f"name,precision,mode,accuracy\nm,w4a16,train,{FAIL}\n"},
        {"a.csv": f"name,category,accuracy\nm,timm_fp8_training,{FAIL}\n"},
        {"a.csv": f"name,category,accuracy\nm,float32_int8_training,{FAIL}\n"},
        {"a.csv": f"name,dtype,accuracy\nm,amp,{FAIL}\n"},
        {"a.log": f"# int8 training\n{runs(FAIL)}"},
    ],
    ids=range(6),
)
def test_a_dtype_that_no_run_has_compares_only_with_itself(imported, files):
    here = imported(files, dtype="float32")
    for dtype, status in [("float32", FAIL), ("float32", "pass"), ("int4", FAIL)]:
        main = imported({"main.csv": f"name,dtype,mode,accuracy\nm,{dtype},train,{status}\n"})
        assert compare(here, main).verdict == "incomplete"
    assert compare(here, here).verdict == "pass"
    assert compare(here, imported(MAIN)).verdict == "fail"


def test_amp_alone_is_what_the_harness_takes_on_that_device(imported):
    text = "dev,name,dtype,accuracy\ncuda,m,amp,pass\ncpu,m,AMP,pass\nxpu,m,amp,pass\n"
    ways = [each.case.way for each in imported({"a.csv": text}).attempts]
    assert ways == ["amp_fp16", "amp_bf16", "amp"]
    assert {each[2] for each in read(imported({"a.csv": text}, dtype="amp_bf16"))} == {"amp_bf16"}


SIDE_BY_SIDE = """\
category | name | {} | {} | result
-- | -- | -- | -- | --
timm_models_float32_training | m | fail_accuracy | pass | new_fail
timm_models_float16_training | m | fail_to_run | fail_to_run | same
timm_models_float16_inference | m | PASS | OOM | new_pass
timm_models_amp_bf16_inference | m | pass | N/A | new
timm_models_amp_bf16_training | m | | pass | lost
"""
CHANGES = ["new_failure", "known_failure", "fixed", "no_baseline", "not_measured"]


@pytest.mark.parametrize(
    "titles",
    [
        ("new", "reference"),
        ("Target(weekly)", "Baseline(rc 1)"),
        ("accuracy", "expected"),
        ("accuracy_target", "accuracy_baseline"),
        ("New status", "Ref status"),
    ],
)
def test_a_reference_column_is_the_baseline(imported, titles):
    case_results = compare(imported({"t.md": SIDE_BY_SIDE.format(*titles)})).cases
    assert [result.change for result in case_results] == CHANGES


def test_import_and_report_judge_a_table_against_its_reference(cli):
    done = cli("import", "-", "--out", "t.json", input=SIDE_BY_SIDE.format("new", "reference"))
    assert done.returncode == 0
    done = cli("report", "t.json", "--format", "json")
    changes = [case["change"] for case in json.loads(done.stdout)["cases"]]
    assert (done.returncode, sorted(changes)) == (1, sorted(CHANGES))


def test_unlabelled_rows_do_not_borrow_each_others_reference(imported):
    text = f"name,new,reference\nm,{FAIL},pass\nm,pass,{FAIL}\n"
    assert compare(imported({"t.csv": text})).verdict == "incomplete"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,accuracy,dtype,category\nm,pass,fp32,hf_fp16\n", "line 2, category: .* contradicts"),
        ("name,nightly,reference\nm,OOM,pass\n", "line 2, nightly: .* call the column `new`"),
        ("name,expected,outcome\nm,pass,FAILED\n", "line 2, outcome: .* call the column `new`"),
        ("name,float32,bf16\nm,pass,OOM\n", "line 2, bf16: holds OOM, and is not read"),
        ("name,accuracy,float16\nm,pass,OOM\n", "line 2, float16: holds OOM"),
        ("name,accuracy,status\nm,pass,OOM\n", "line 2, status: holds OOM"),
        ("name,reference,new,current\nm,pass,pass,OOM\n", "line 2, current: holds OOM"),
        ("name,new,reference\nm,OOM,pas\n", "line 2, reference: 'pas' is not a status"),
    ],
)
def test_an_unclear_table_is_refused(imported, text, message):
    with pytest.raises(InputError, match=message):
        imported({"t.csv": text})


def test_an_older_status_or_the_same_one_again_is_no_obstacle(imported):
    text = "name,accuracy,status,reference,previous\nm,pass,pass,pass,OOM\nn,OOM,OOM,OOM,pass\n"
    assert compare(imported({"t.csv": text})).verdict == "pass"


@pytest.mark.parametrize(
    ("variable", "verdict"),
    [("TORCHINDUCTOR_FREEZING=1", "fail"), ("TORCHINDUCTOR_CACHE_DIR=/a", "pass")],
)
def test_a_variable_before_the_command_counts_as_a_flag(imported, variable, verdict):
    log = f"{variable} {COMMAND.format('')}{runs(FAIL)}{COMMAND.format('')}{runs('pass', 'pass')}"
    assert compare(imported(log), imported(MAIN)).verdict == verdict


@pytest.mark.parametrize(
    ("error", "change"),
    [("[Errno 28] No space left on device", "not_checked"), ("bad code", "new_failure")],
)
def test_a_full_disk_in_a_log_is_not_the_compilers_fault(imported, error, change):
    (result,) = compare(imported(runs(f"OSError: {error}\nfail_to_run")), imported(MAIN)).cases
    assert result.change == change


def test_a_log_adds_its_figures_to_a_labelled_row(imported):
    table = f"name,dtype,mode,accuracy\nm,fp16,eval,{FAIL}\nm,fp16,train,{FAIL}\n"
    results = imported({"t.csv": table, "a.log": runs(f"{RMSE}\n{FAIL}")})
    assert [(a.case.mode, len(a.tensors)) for a in results.attempts] == [
        ("inference", 0),
        ("training", 1),
    ]


def test_export_updates_only_the_row_with_the_cases_labels(imported):
    table = "name,dtype,accuracy\nm,float32,pass\nm,float16,{}\n"
    results = imported(runs(FAIL), dtype="float16")
    assert update_expected(
        table.format("pass").encode(), "e.csv", results
    ).data.decode() == table.format(FAIL)


def test_the_line_about_a_missing_reference_names_the_model(imported):
    line = "WARNING:common:fp64 golden ref were not generated for {}. Setting accuracy check\n"
    log = f"{RMSE}\n{line.format('a.v1')}Similarity score=0.5\n{FAIL}\n{line.format('b')}pass\n"
    assert [(a.case.model, a.status, a.no_reference) for a in imported(log).attempts] == [
        ("unnamed in job.log", FAIL, False),
        ("a.v1", FAIL, True),
        ("b", "pass", True),
    ]


def test_reruns_of_a_job_vote_when_its_log_has_a_heading(imported):
    header = "dev,name,batch_size,accuracy,compilation_latency\n"
    jobs = [
        {
            "o.csv": f"{header}cuda,m,8,{status},{n}.5\n",
            "a.log": f"# amp_fp16 training\n{runs(status)}",
        }
        for n, status in enumerate([FAIL, "pass", "pass"])
    ]
    (result,) = compare(merge(map(imported, jobs)), imported(MAIN)).cases
    assert (result.change, result.verdict) == ("flaky", "pass")
