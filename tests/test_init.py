import subprocess

import pytest
import yaml

from accuracy_bot.init import SETUP_PATH, SHIPPED_ACTION
from accuracy_bot.records.config import CONFIG_PATH, load_config

ACTION = ("--action", "acme/bot@v1")


def test_init_fills_in_the_repositorys_values(cli, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / "inner").mkdir()
    (tmp_path / "list.txt").write_text("dpn107 32\nresnet18 8\n")
    (tmp_path / "timm.yaml").write_text("tolerance:\n  even_higher:\n    - dpn107\n")
    done = cli(
        *("init", "inner", *ACTION, "--runner", "self-hosted, 4090,on", "--branch", "trunk"),
        *("--shards", 4, "--models", "list.txt", "--harness-yaml", "timm.yaml"),
    )
    assert done.returncode == 0
    assert done.stdout.count("wrote") == 6
    assert "merge it into trunk" in done.stdout
    assert "batch sizes were not carried over" in done.stderr
    config = load_config(tmp_path / CONFIG_PATH)
    assert config.models == ["dpn107", "resnet18"]
    assert config.overrides[0].tolerance == 0.08
    texts = {path.name: path.read_text() for path in tmp_path.glob(".github/workflows/*")}
    assert not any(SHIPPED_ACTION in text for text in texts.values())
    for name in ("accuracy.yml", "accuracy-command.yml", "accuracy-baseline.yml"):
        jobs = yaml.safe_load(texts[name])["jobs"]
        assert jobs["measure"]["runs-on"] == ["self-hosted", "4090", "on"]
        assert jobs["plan"]["steps"][0]["with"]["shards"] == 4
    assert "branches: [trunk]" in texts["accuracy-baseline.yml"]


def test_further_branches_get_baselines(cli, tmp_path):
    assert "merge it into trunk" in cli("init", *ACTION, "--branch=trunk", "--branch=rel/*").stdout
    baseline = yaml.safe_load((tmp_path / ".github/workflows/accuracy-baseline.yml").read_text())
    assert baseline[True]["push"]["branches"] == ["trunk", "rel/*"]
    assert baseline["jobs"]["record"]["steps"][0]["with"]["branches"] == "trunk rel/*"


@pytest.mark.parametrize(
    ("arguments", "device"),
    [
        ([], "cuda"),
        (["--runner", "self-hosted,h100"], "cuda"),
        (["--runner", "linux.idc.xpu,gpu"], "xpu"),
        (["--runner", "ubuntu-latest"], "cpu"),
        (["--runner", "self-hosted,CPU"], "cpu"),
        (["--runner", "32-cpu,gpu"], "cuda"),
        (["--runner", "ubuntu-latest", "--device", "rocm:1"], "cuda:1"),
    ],
)
def test_init_pins_the_device(cli, tmp_path, arguments, device):
    assert f"device: {device}" in cli("init", *ACTION, *arguments).stdout
    assert load_config(tmp_path / CONFIG_PATH).device == device


def test_init_overwrites_only_workflows_and_only_when_forced(cli, tmp_path):
    paths = [
        tmp_path / name for name in (".github/workflows/accuracy.yml", CONFIG_PATH, SETUP_PATH)
    ]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    assert cli("init", *ACTION).stdout.count("kept") == 3
    assert [path.read_text() == "mine" for path in paths] == [True, True, True]
    assert cli("init", *ACTION, "--force").stdout.count("unchanged") == 3
    assert [path.read_text() == "mine" for path in paths] == [False, True, True]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--action", "acme/bot"], "OWNER/REPO@REF"),
        (["--action", "acme/accuracy-bot@FULL_COMMIT_SHA"], "a commit of it"),
        (["--action", "OWNER/REPO@REF"], "a commit of it"),
        ([*ACTION, "--runner", "${{ secrets.X }}"], "--runner: use letters"),
        ([*ACTION, "--preset", "pytroch"], "Did you mean 'pytorch'"),
        ([*ACTION, "--device", "gpu"], "--device gpu: unknown device"),
        ([*ACTION, "--branch", "main", "--branch", "v[0-9]+"], "use letters, digits and"),
        ([*ACTION, "absent"], "no such folder"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, arguments, words):
    done = cli("init", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_init_writes_only_a_config_with_the_users_backend(cli, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/mine.py").touch()
    options = ["--config-only", "--backend", "mine", "--preset", "pytorch"]
    refused = cli("init", *options, "--setup", "mine.py")
    assert (refused.returncode, "--setup mine.py: give a Python file" in refused.stderr) == (
        2,
        True,
    )
    assert cli("init", *options, "--setup", tmp_path / "tools/mine.py").returncode == 0
    assert [path.name for path in tmp_path.glob(".github/**/*")] == ["accuracy.yml"]
    config = load_config(tmp_path / CONFIG_PATH)
    assert [(each.backend, each.setup) for each in config.profiles.values()] == [
        ("mine", "tools/mine.py")
    ] * 2
    assert config.device is None
    assert "Check that it has `device: cuda`" in cli("init", *ACTION).stdout
