"""The files of the Hugging Face and TorchBench suites, whose names have no prefix."""

import json

import pytest

from accuracy_bot.github.commands.command import _resolve
from accuracy_bot.harness.config import convert
from accuracy_bot.harness.dashboard import dashboard_records
from accuracy_bot.harness.expected import update_expected
from accuracy_bot.harness.output import harness_csv
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import merge
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.settings import Case, Settings
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.reproduce import command_for
from accuracy_bot.wire.events import BlindSpot
from tests.builders import broken, crashed, flawed, passing, results, sound
from tests.harness.shapes import SAVED

BERT, MT5 = "BertForMaskedLM", "MT5ForConditionalGeneration"
HUGGING_FACE = f"""\
skip:
  all: [acme/huge-70b]
tolerance:
  higher_training: [{MT5}]
  higher_inference: [{BERT}]
  higher_inference_cpu: [{BERT}]
only_fp32: [GoogleFnet]
"""
TORCHBENCH = """\
tolerance:
  higher: [alexnet]
  even_higher: [resnet18, drq]
  higher_fp16: [drq]
  higher_bf16: [drq]
  accuracy_check_runs: {sam: 5}
only_training: [demucs]
skip:
  test:
    training: [dcgan]
"""


def config_from(write, settings=None, models=None, preset=None):
    files = (text and write(name, text) for name, text in (("m.txt", models), ("s.yml", settings)))
    return parse_config(convert(*files, preset).text.encode(), "accuracy.yml")


def failing_csv(*names):
    return "dev,name,accuracy\n" + "".join(f"cuda,{name},fail_accuracy\n" for name in names)


@pytest.mark.parametrize(
    ("model", "mode", "dtype", "device", "tolerance"),
    [
        (f"hf:{MT5}", "training", "amp_fp16", "cuda", 0.02),
        (f"hf:{MT5}", "inference", "bfloat16", "cuda", 0.001),
        (f"hf:{BERT}", "inference", "float32", "cuda", 0.004),
        (f"hf:{BERT}", "inference", "float32", "cpu", 0.005),
        ("torchbench:alexnet", "inference", "bfloat16", "cuda", 0.0001),
        ("torchbench:alexnet", "training", "float32", "cuda", 0.001),
        ("torchbench:resnet18", "training", "float32", "cpu", 0.0001),
        ("torchbench:resnet18", "training", "float32", "xpu", 0.08),
        ("torchbench:resnet18", "inference", "float16", "cpu", 0.08),
        ("torchbench:drq", "training", "amp_fp16", "cuda", 0.01),
        ("torchbench:drq", "training", "bfloat16", "cuda", 0.01),
    ],
)
def test_each_suites_lists_keep_their_meaning(write, model, mode, dtype, device, tolerance):
    config = config_from(write, HUGGING_FACE if model.startswith("hf") else TORCHBENCH)
    case = Case(model=model, mode=mode, dtype=dtype, device=device)
    assert model in config.models and config.limits_for(case).tolerance == tolerance


@pytest.mark.parametrize("way", SAVED)
def test_numbers_and_skips_carry_over_however_the_file_is_saved(write, way):
    config = config_from(write, SAVED[way](TORCHBENCH))
    assert config.settings_for(Case(model="torchbench:sam")).runs == 5
    cases = [Case(model="torchbench:dcgan", mode=mode) for mode in ("training", "inference")]
    assert [config.limits_for(case).skip for case in cases] == [True, False]


@pytest.mark.parametrize(
    ("listed", "settings", "models"),
    [
        (f"{BERT},8\nacme/net,1\nT5Small", None, [f"hf:{BERT}", "hf:acme/net", "hf:T5Small"]),
        ("dcgan,8\nresnet18,8", None, ["torchbench:dcgan", "torchbench:resnet18"]),
        ("resnet18\nm.py:net", TORCHBENCH, ["torchbench:resnet18", "m.py:net"]),
        ("dpn107\nresnet18\nlcnet_050\ndcgan", None, "dpn107 resnet18 lcnet_050 torchbench:dcgan"),
    ],
)
def test_a_model_list_gets_its_suites_prefix(write, listed, settings, models):
    expected = models.split() if isinstance(models, str) else models
    assert config_from(write, settings, listed).models == expected


def test_presets_and_mistakes(write):
    assert f"hf:{BERT}" in config_from(write, preset="huggingface").models
    torchbench = config_from(write, preset="torchbench")
    assert torchbench.graph_breaks == "fail"
    assert torchbench.limits_for(Case(model="torchbench:llama", mode="training")).skip
    with pytest.raises(InputError, match="is for the huggingface suite"):
        config_from(write, HUGGING_FACE, preset="torchbench")
    with pytest.raises(InputError, match=r"line 6, .* a number for each model"):
        config_from(write, TORCHBENCH.replace("{sam: 5}", "[sam]"))


def test_a_model_that_the_harness_skips_is_missing_until_the_config_says_so(imported, write):
    main = imported({"main.csv": f"name,accuracy\n{BERT},pass\nacme/huge-70b,pass\n"})
    job = imported({"job.csv": f"dev,name,accuracy\ncuda,{BERT},pass\n"})
    assert "--harness-yaml" in render_report(compare(job, main))
    assert compare(job, main).verdict == "incomplete"
    assert compare(job, main, config_from(write, HUGGING_FACE)).verdict == "pass"


@pytest.mark.parametrize(
    ("file", "name", "on_main", "paired"),
    [
        ("a.csv", BERT, [f"hf:{BERT}"], f"hf:{BERT}"),
        ("a.csv", "resnet18", ["torchbench:resnet18"], "torchbench:resnet18"),
        ("a.csv", "resnet18", ["resnet18", "torchbench:resnet18"], "resnet18"),
        ("torchbench.csv", "resnet18", ["resnet18", "torchbench:resnet18"], "torchbench:resnet18"),
        ("timm.csv", "resnet18", ["torchbench:resnet18"], None),
    ],
)
def test_an_import_is_compared_with_the_one_case_that_fits(imported, file, name, on_main, paired):
    found = compare(imported({file: failing_csv(name)}), results(*map(passing, on_main)))
    new = [each.case.model for each in found.cases if each.change == "new_failure"]
    assert new == [paired] * bool(paired)


def test_a_run_takes_an_imported_baseline_and_never_another_suites_run(imported):
    run = results(broken("torchbench:resnet18"))
    assert compare(run, imported({"a.csv": failing_csv("resnet18")})).verdict == "pass"
    assert compare(run, results(broken("resnet18"))).cases[0].change == "no_baseline"


@pytest.mark.parametrize(
    ("files", "model"),
    [
        ({"a.csv": failing_csv(BERT)}, f"hf:{BERT}"),
        ({"a.csv": failing_csv("resnet18", "dcgan")}, "torchbench:resnet18"),
        ({"a.csv": failing_csv("resnet18")}, "resnet18"),
        (
            {"a.log": "python torchbench.py --accuracy\ncuda eval  resnet18\nfail_accuracy\n"},
            "torchbench:resnet18",
        ),
    ],
)
def test_the_command_for_an_import_names_the_suite(imported, files, model):
    words = command_for(compare(imported(files)).cases[0]).split()
    assert words[2] == model and "--set" not in words


def test_a_renamed_file_votes_once(imported):
    parts = [imported({name: failing_csv("resnet18")}) for name in ("a.csv", "torchbench.csv")]
    assert len(merge(parts).attempts) == 1


def test_a_comment_may_leave_out_the_prefix():
    suite = [f"hf:{BERT}", "resnet18", "torchbench:resnet18", "hf:x", "torchbench:x"]
    assert _resolve([BERT.lower(), "resnet18"], suite) == [f"hf:{BERT}", "resnet18"]
    with pytest.raises(InputError, match="not in the suite"):
        _resolve(["x"], suite)


def test_exports_have_bare_names_and_a_files_name_picks_the_suite():
    both = results(passing("resnet18"), broken("torchbench:resnet18"))
    rows = b"name,accuracy\nresnet18,pass\n"
    assert update_expected(rows, "timm.csv", both).data == rows
    assert update_expected(rows, "torchbench.csv", both).data.endswith(
        b"\nresnet18,fail_accuracy\n"
    )
    assert "cuda,resnet18,8,fail_accuracy" in harness_csv(both, "torchbench.csv")
    with pytest.raises(InputError, match="name the suite"):
        harness_csv(both, "out.csv")


def test_dashboard_records():
    exported = Settings(via="export", batch_size=1)
    found = results(
        flawed(f"hf:{BERT}", graph_breaks=2),
        passing("torchbench:dcgan", settings=exported),
        crashed("absent", "model_fail_to_load"),
    )
    text, notes = dashboard_records(found, "out.json")
    records = [json.loads(line) for line in text.splitlines()]
    first, last = records[0], records[-1]
    assert first["model"] == {
        "name": BERT,
        "type": "OSS model",
        "backend": "inductor",
        "origins": ["huggingface"],
    }
    assert first["metric"] == {"name": "accuracy", "extra_info": {"benchmark_values": ["pass"]}}
    metrics = {r["metric"]["name"]: r["metric"] for r in records if r["model"] == first["model"]}
    assert metrics["graph_breaks"]["benchmark_values"] == [2] and "finding" in metrics
    assert metrics["rmse_ratio"]["benchmark_values"] == [pytest.approx(500)]
    assert (last["model"]["backend"], last["benchmark"]["extra_info"]["batch_size"]) == (None, 1)
    assert "absent" in notes[0] and "absent" not in text


@pytest.mark.parametrize("blind_spots", [(), (BlindSpot("recompile_limit", "f"),)])
def test_the_dashboard_marks_a_pass_that_means_nothing(blind_spots):
    text, _ = dashboard_records(results(sound(blind_spots=blind_spots)), "out.json")
    assert ('"not_checked"' in text) == bool(blind_spots)


def test_the_dashboard_replaces_only_its_own_records(cli, tmp_path):
    save_results(results(passing()), tmp_path / "r.json")
    codes = [cli("export", "r.json", "--dashboard", out).returncode for out in ("d", "d", "r.json")]
    assert codes == [0, 0, 2] and (tmp_path / "d").read_text().count('"accuracy"') == 1
