import difflib

import pytest

from accuracy_bot.harness.exchange import export
from accuracy_bot.harness.expected import update_expected
from accuracy_bot.harness.output import harness_csv
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.settings import Limits
from tests.builders import attempt, broken, case, crashed, passing, results
from tests.harness.shapes import INTEL, OUTPUT, PYTORCH, SAVED_SHEETS, facts, statuses

TRAINING = case("alpha", "train", mode="training")


def updated(text, *attempts, name="e.csv", missing=(), **options):
    found = results(*attempts, missing=missing)
    return update_expected(text.encode(), name, found, **options).data.decode()


@pytest.mark.parametrize("way", SAVED_SHEETS)
@pytest.mark.parametrize("text", [PYTORCH, INTEL], ids=["pytorch", "intel"])
def test_only_a_changed_status_changes_a_file_however_it_is_saved(imported, write, text, way):
    data = write("e.csv", SAVED_SHEETS[way](text)).read_bytes()
    assert update_expected(data, "e.csv", imported({"e.csv": data})) == (data, [], [])
    wanted = write("new.csv", SAVED_SHEETS[way](text.replace("fail_accuracy", "OOM"))).read_bytes()
    change = update_expected(data, "e.csv", imported({"new.csv": wanted}))
    assert (change.data, len(change.changes)) == (wanted, 1)


@pytest.mark.parametrize("text", [PYTORCH + "beta,pass,3\n", INTEL + "beta,OOM,,OOM\n"])
def test_a_model_listed_twice_goes_back_as_it_came(imported, text):
    assert update_expected(text.encode(), "e.csv", imported({"e.csv": text})).changes == []


def test_the_vote_is_written():
    text = updated(PYTORCH, passing("beta"), passing("beta"), crashed("alpha"))
    assert text == PYTORCH.replace("alpha,pass", "alpha,fail_to_run").replace(
        "fail_accuracy", "pass"
    )


def test_a_new_model_keeps_the_order_and_the_gaps():
    text = updated(PYTORCH, *(passing(name, graph_breaks=0) for name in ("zeta", "b", "a")))
    rows = ["a,pass,0", "alpha,pass,6", "b,pass,0", "beta,fail_accuracy,7", "zeta,pass,0"]
    assert text == "\n\n\n\n".join(["name,accuracy,graph_breaks", *rows]) + "\n"
    assert updated(INTEL, broken("a")) == INTEL + "a,fail_accuracy,,\n"


def test_a_new_row_does_not_take_anothers_comment():
    text = "name,float32\r\na,pass\r\n# about c\r\nc,pass"
    assert updated(text, passing("b")) == text.replace("#", "b,pass\r\n#")


def test_a_short_row_is_filled_out():
    text = "name,float16,bfloat16,amp_fp16,float32\nm,pass\n"
    both = [attempt(of=case("m", dtype, dtype=dtype)) for dtype in ("float32", "bfloat16")]
    assert updated(text, *both) == text.replace("m,pass", "m,pass,pass,,pass")


def test_graph_breaks_are_written_only_where_the_harness_counts_the_same(imported):
    assert "alpha,pass,2\n" in updated(PYTORCH, passing("alpha", graph_breaks=2))
    assert updated(PYTORCH, attempt(of=TRAINING, graph_breaks=2)) == PYTORCH
    assert "alpha,fail_to_run,6\n" in updated(PYTORCH, crashed("alpha", graph_breaks=0))
    theirs = imported({"o.csv": OUTPUT.replace(",6,", ",9,")}, mode="training")
    assert update_expected(PYTORCH.encode(), "e.csv", theirs).changes == [
        "alpha graph_breaks: 6 → 9"
    ]


def test_what_was_not_measured_is_left_alone_with_a_note():
    offline = crashed("alpha", "model_fail_to_load", weights_unavailable=True)
    skipped = crashed("gamma", "pass_due_to_skip", limits=Limits(skip=True))
    found = results(offline, skipped, missing=[case("beta")])
    data, changes, (note,) = update_expected(PYTORCH.encode(), "e.csv", found)
    assert (data.decode(), changes) == (PYTORCH, [])
    assert note == "Not updated, since it was not measured: alpha (infer), beta (infer)."


def test_the_harnesss_word_for_a_load_failure_stays():
    text = PYTORCH.replace("fail_accuracy", "eager_fail_to_run")
    assert updated(text, crashed("beta", "model_fail_to_load")) == text


def test_one_status_needs_one_case():
    both = (broken("alpha"), attempt(of=TRAINING))
    with pytest.raises(InputError, match=r"infer H100, train H100.*--profile"):
        updated(PYTORCH, *both)
    assert updated(PYTORCH, *both, profile="train") == PYTORCH
    assert updated(PYTORCH, *both, name="timm_training.csv") == PYTORCH
    assert "alpha,fail_accuracy" in updated(PYTORCH, *both, name="timm_inference.csv")
    elsewhere = attempt(of=case("alpha", target="MI300"))
    assert updated(PYTORCH, broken("alpha"), elsewhere, target="MI300") == PYTORCH


def test_results_that_do_not_fit_the_file_are_refused(imported):
    with pytest.raises(InputError, match="its name says training"):
        updated(PYTORCH, broken("alpha"), name="timm_training.csv")
    with pytest.raises(InputError, match="Did you mean 'infer'"):
        updated(PYTORCH, broken("alpha"), profile="infre")
    with pytest.raises(InputError, match="hold no case"):
        updated(PYTORCH)
    with pytest.raises(InputError, match="again with --dtype"):
        update_expected(INTEL.encode(), "e.csv", imported({"o.csv": OUTPUT}))


def test_the_harnesss_csv_has_a_failing_row_for_a_case_that_never_reported():
    found = results(passing("alpha", graph_breaks=1), missing=[case("beta")])
    assert harness_csv(found, "o.csv").splitlines() == [
        "dev,name,batch_size,accuracy,graph_breaks",
        "cuda,alpha,8,pass,1",
        "cuda,beta,,infra_error,",
    ]


def test_the_harnesss_csv_reads_back_the_same(imported):
    found = imported({"o.csv": OUTPUT})
    assert facts(imported({"o.csv": harness_csv(found, "o.csv")})) == facts(found)


@pytest.mark.parametrize("name", ["=SUM(A1)", "@a", "-a", "+a", "#a", 'a,"b"'])
def test_a_name_stays_text(imported, name):
    for text in (harness_csv(results(passing(name)), "o.csv"), updated(PYTORCH, passing(name))):
        assert not any(f"{start}{name}" in text for start in ",\n")
        assert (name, "pass") in statuses(imported({"a.csv": text}))


def test_nothing_is_written_unless_everything_can_be(write, tmp_path):
    expected = write("e.csv", PYTORCH)
    with pytest.raises(InputError, match="not the harness's output"):
        export(results(broken("alpha")), expected, out=write("other.csv", INTEL))
    with pytest.raises(InputError, match="not a status"):
        export(results(broken()), write("bad.csv", PYTORCH + "m,?\n"), out=tmp_path / "o.csv")
    assert expected.read_text() == PYTORCH and not (tmp_path / "o.csv").exists()


def test_the_command_changes_one_line(cli, write, tmp_path):
    expected = write("e.csv", INTEL)
    save_results(results(broken("alpha"), passing("beta")), tmp_path / "r.json")
    done = cli("export", "r.json", "--expected", "e.csv", "--out", "o.csv")
    assert done.stdout == "alpha float32: pass → fail_accuracy\ne.csv: 1 change.\nWrote o.csv.\n"
    diff = difflib.ndiff(INTEL.splitlines(), expected.read_text().splitlines())
    assert [line[0] for line in diff if line[0] in "+-"] == ["-", "+"]
    assert "cuda,alpha,8,fail_accuracy" in (tmp_path / "o.csv").read_text()
