"""The local `bump`, and what the report says of identical outputs."""

import json

import pytest

from accuracy_bot.bump.overrides import bump_config
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import save_results
from accuracy_bot.report.files import judge_files
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.markdown import render_report
from tests.builders import broken, case, crashed, flawed, passing, results, rounding, sound
from tests.command import accuracy_bot

CONFIG = "# Ours\nmodels: [dpn107, other]\nprofiles:\n  infer: {}\n"


@pytest.fixture
def files(tmp_path):
    def files(*attempts, **fields):
        save_results(results(*attempts, **fields), tmp_path / "pr.json")
        save_results(results(sound(), sound("other")), tmp_path / "main.json")
        (tmp_path / "config.yml").write_text(CONFIG)
        return [tmp_path / "pr.json"], tmp_path / "main.json", tmp_path / "config.yml"

    return files


def test_a_bump_makes_the_report_pass_and_is_not_applied_twice(files, cli):
    (pr,), main, config = paths = files(rounding(), sound("other"))
    done = cli("bump", pr, "--baseline", main, "--config", config)
    assert done.returncode == 0 and "tolerance: 0.005" in done.stdout
    assert config.read_text().startswith(CONFIG) and judge_files(*paths).verdict == "pass"
    with pytest.raises(InputError, match="no failure in these results blocks"):
        bump_config(*paths, [])


@pytest.mark.parametrize(
    ("other", "models", "words"),
    [
        (broken("other"), [], "far beyond the limit"),
        (flawed("other"), [], "a finding"),
        (crashed("other"), ["dpn107", "other"], "did not run to the end"),
        (sound("other"), ["other"], "no failure that blocks"),
        (sound("other"), ["othr"], "Did you mean 'other'"),
        (None, ["dpn107"], "results may be missing"),
    ],
)
def test_a_refusal_changes_nothing(files, other, models, words):
    paths = files(rounding(), *filter(None, [other]), missing=[case("other")])
    with pytest.raises(InputError, match=words):
        bump_config(*paths, models)
    assert paths[2].read_text() == CONFIG


def test_the_report_counts_the_cases_that_are_bit_identical_to_main():
    main, here = (
        results(*(passing(name, outputs_hash=each) for name, each in zip("abc", side, strict=True)))
        for side in (["1", "2", None], ["1", "9", "3"])
    )
    cases = json.loads(render_json(compare(here, main)))["cases"]
    assert [each["identical"] for each in cases] == [True, False, None]
    assert "1 of 2 bit-identical" in render_report(compare(here, main))


def test_a_mistyped_config_is_not_created(files):
    (pr,), main, config = files(rounding())
    typo = config.with_name("typo.yml")
    done = accuracy_bot("bump", pr, "--baseline", main, "--config", typo)
    assert done.returncode == 2 and "no such config" in done.stderr and not typo.exists()
