import gzip
import json

import pytest

from accuracy_bot.harness.importing import Stated, import_files
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import merge
from accuracy_bot.records.settings import Case
from tests.harness.shapes import INTEL, LOG, OUTPUT, PYTORCH, RMSE, SAVED_SHEETS, facts, statuses

BOTH = [("alpha", "pass"), ("beta", "fail_accuracy")]


def test_an_expected_file_states_no_more_than_its_columns(imported):
    results = imported({"timm_training.csv": PYTORCH})
    assert statuses(results) == BOTH
    attempt = results.attempts[1]
    assert (attempt.case, attempt.graph_breaks) == (Case(model="beta"), 7)
    assert (attempt.limits, attempt.commit, len(attempt.tensors)) == (None, None, 0)


def test_options_fill_in_what_a_file_does_not_say(imported):
    results = imported({"o.csv": OUTPUT}, mode="training", dtype="amp_fp16", commit="abc")
    assert results.attempts[0].case == Case(
        model="alpha", profile="training-amp_fp16", device="cuda", mode="training", dtype="amp_fp16"
    )
    assert results.commit == results.attempts[0].commit == "abc"
    assert imported({"o.csv": OUTPUT}, profile="mine").attempts[0].case.profile == "mine"


def test_a_log_outranks_an_option_with_a_note(write):
    results, notes = import_files([write("job.log", LOG)], Stated(mode="inference"))
    assert results.attempts[0].case.mode == "training"
    assert notes == ["--mode inference was not applied where the file says training."]


def test_intels_file_has_a_case_for_each_dtype(imported):
    results = imported({"i.csv": INTEL}, mode="training")
    failing = [a.case.label for a in results.attempts if a.status == "fail_accuracy"]
    assert (len(results.plan), failing) == (6, ["beta (training-bfloat16)"])
    assert statuses(imported({"i.csv": INTEL}, dtype="bfloat16", profile="p")) == BOTH[::-1]
    with pytest.raises(InputError, match="Add --dtype"):
        imported({"i.csv": INTEL}, profile="p")


@pytest.mark.parametrize("way", SAVED_SHEETS)
@pytest.mark.parametrize("text", [OUTPUT, PYTORCH, INTEL], ids=["output", "pytorch", "intel"])
def test_however_a_csv_is_saved_it_reads_the_same(imported, text, way):
    assert facts(imported({"a.txt": SAVED_SHEETS[way](text)})) == facts(imported({"a.csv": text}))


def test_columns_are_read_by_name_even_in_joined_files(imported):
    other = "accuracy,tag,name,dev\nOOM,nightly,gamma,cuda\n"
    assert statuses(imported({"o.csv": OUTPUT + other})) == [*BOTH, ("gamma", "OOM")]


def test_the_harnesss_placeholder_row_has_a_shifted_status_and_no_figures(imported):
    text = "dev,name,batch_size,tag,accuracy,graph_breaks\ncuda,m,0,timeout,0,0\n"
    (attempt,) = imported({"o.csv": text}).attempts
    assert (attempt.status, attempt.graph_breaks, attempt.environment) == ("timeout", None, {})


def test_a_repeated_model_keeps_each_attempt_and_a_repeated_file_adds_none(imported):
    text = OUTPUT + "cuda,alpha,8,pass,120,6,10.500000\n"
    once = imported({"a.csv": text})
    assert len({attempt.id for attempt in once.attempts}) == 3
    assert merge([once, imported({"b.csv": text.replace("\n", "\r\n")})]) == once
    assert imported({"a.csv": text, "b.csv": text}) == once


def test_reruns_with_the_same_outcome_are_separate_attempts(imported):
    rerun = LOG.replace("10:00:00", "11:00:00")
    assert len(merge([imported(LOG), imported(rerun)]).attempts) == 4
    assert len(imported({"a.log": LOG, "b.log": LOG}).attempts) == 2


@pytest.mark.parametrize("names", [("o.csv", "job.log"), ("job.log", "o.csv")])
def test_a_csvs_statuses_join_a_logs_figures(imported, names):
    results = imported({name: OUTPUT if name == "o.csv" else LOG for name in names})
    assert statuses(results) == BOTH
    beta = results.attempts[1]
    assert (beta.graph_breaks, beta.case.mode) == (7, "training")
    assert beta.tensors.find("stem.weight.grad").compiled_rmse == 0.033


def test_figures_join_the_attempt_that_failed(imported):
    text = "dev,name,accuracy\ncuda,beta,pass\ncuda,beta,fail_accuracy\ncpu,beta,fail_accuracy\n"
    results = imported({"o.csv": text, "job.log": LOG})
    assert [len(attempt.tensors) for attempt in results.attempts[:3]] == [0, 1, 0]
    assert results.attempts[0].case == results.attempts[1].case


def test_only_the_runs_own_csv_can_finish_a_truncated_log(imported):
    log = "cuda train alpha\n"
    assert statuses(imported({"o.csv": OUTPUT, "job.log": log})) == BOTH
    mixed = imported({"e.csv": PYTORCH, "job.log": log})
    assert compare(mixed).cases[0].outcome.status == "worker_fail"


def test_a_crash_that_wrote_no_row_comes_from_the_log(imported):
    results = imported({"o.csv": OUTPUT, "job.log": f"cuda train alpha\n{LOG}"})
    assert statuses(results) == [*BOTH, ("alpha", "worker_fail")]


def test_a_fragment_joins_only_a_lone_failing_row(imported):
    assert len(imported({"o.csv": OUTPUT, "x.log": RMSE}).attempts[1].tensors) == 1
    two = imported({"o.csv": OUTPUT.replace("pass", "fail_accuracy"), "x.log": RMSE})
    assert [len(attempt.tensors) for attempt in two.attempts] == [0, 0, 1]


def test_one_log_of_both_modes_joins_the_csv_named_for_each(imported):
    log = LOG.replace("train", "eval ") + LOG
    files = {"training.csv": OUTPUT, "inference.csv": OUTPUT.replace(",6,", ",0,"), "job.log": log}
    alpha = [a for a in imported(files).attempts if a.case.model == "alpha"]
    assert {a.case.mode: a.graph_breaks for a in alpha} == {"training": 6, "inference": 0}
    with pytest.raises(InputError, match="runs alpha in several ways"):
        imported({"o.csv": OUTPUT, "job.log": log})
    assert len(imported({"o.csv": OUTPUT, "job.log": log}, mode="training").attempts) == 4


def test_files_of_two_unstated_modes_do_not_vote_together(imported):
    with pytest.raises(InputError, match="Import each by itself"):
        imported({"a_training.csv": PYTORCH, "a_inference.csv": PYTORCH})


def test_a_model_list_shows_what_the_job_never_reached(imported):
    results = imported({"o.csv": OUTPUT, "models.txt": "alpha 128\nbeta 64\ngamma 8\n"})
    result = compare(results).cases[-1]
    assert (result.case.model, result.change) == ("gamma", "not_measured")


def test_a_log_that_prints_a_csv_is_still_a_log(imported):
    printed, plain = facts(imported({"job.txt": LOG + OUTPUT})), facts(imported(LOG))
    assert [each | {"graph_breaks": None} for each in printed] == plain
    assert [each["graph_breaks"] for each in printed[:2]] == [6, 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "name,accuracy\n", "no rows"),
        ("a.csv", "dev,name,speedup\ncuda,m,1.2\n", "no header row"),
        ("a.csv", "name,accuracy\n\nm,pas\n", "line 3, accuracy: 'pas' .* Did you mean 'pass'"),
        ("a.csv", 'name,accuracy,note\nm,pass,"a\nb"\nn\n', "line 4: 'n' has no status"),
        ("a.csv", "name,accuracy\n,pass\n", "line 2: the `name` column is empty"),
        ("a.csv", "name,accuracy,accuracy\nm,pass,OOM\n", "two columns"),
        ("a.csv", "name;accuracy;graph_breaks\nm;pass;1.000\n", "not a whole number"),
        ("a.csv", b"name,accuracy\ncaf\xe9,pass\n", "line 2: not UTF-8"),
        ("a.csv", "name,accuracy\n" + "\n" * 9_000_000, "limit of 8 MiB"),
        ("a.csv", PYTORCH.encode("utf-16-le"), "not UTF-8"),
        ("a.xlsx", b"PK\x03\x04", "workbook"),
        ("a.gz", gzip.compress(LOG.encode())[:40], "truncated gzip"),
        ("a.log", "Installing\nKilled\npass\n", "no accuracy results"),
        ("a.json", '{"format": 1}', "already holds results"),
        ("a.yaml", "skip: {}", "init"),
    ],
    ids=range(16),
)
def test_bad_input_names_the_file_and_the_cause(imported, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        imported({name: content})


def test_from_their_files_to_a_report(cli, write):
    write("expected.csv", PYTORCH.replace("fail_accuracy", "pass"))
    write("output.csv", OUTPUT)
    assert cli("import", "expected.csv", "--out", "main.json").returncode == 0
    done = cli("import", "output.csv", "-", "--out", "pr.json", input=LOG)
    assert done.stdout == "Wrote 2 cases to pr.json: 1 pass, 1 fail_accuracy.\n"
    done = cli("report", "pr.json", "--baseline", "main.json", "--format", "json")
    (beta,) = (case for case in json.loads(done.stdout)["cases"] if case["model"] == "beta")
    assert (done.returncode, beta["change"], beta["ratio"]) == (
        1,
        "new_failure",
        pytest.approx(3.3),
    )
    assert beta["suggestion"] == {"tolerance": 0.04}


def test_import_does_not_overwrite_its_input(cli, write):
    log = write("job.log", LOG)
    done = cli("import", "job.log", "--out", "job.log")
    assert (done.returncode, log.read_text()) == (2, LOG)
