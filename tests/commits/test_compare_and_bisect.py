"""`compare` and `bisect` in a real repository, whose backend goes wrong at one commit."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest

from accuracy_bot.commits.origins import SameCode, check_commit, check_working_tree
from accuracy_bot.commits.revisions import History
from accuracy_bot.commits.worktree import open_worktree
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.git import default_branch
from accuracy_bot.records.results_file import load_results, save_results
from accuracy_bot.store.baseline import get_from_folder
from accuracy_bot.store.store import Store
from tests.builders import case, passing, results, sound
from tests.command import COMMAND, accuracy_bot

BACKEND = """\
import os, pathlib
from torch._dynamo import register_backend
from our_scale import SCALE

@register_backend
def ours(graph, _):
    scale = SCALE
    if counter := os.environ.get("EVERY_OTHER_RUN"):
        with open(counter, "a") as file:
            file.write(".")
        scale = SCALE if os.path.getsize(counter) % 2 else 1
    return lambda *inputs: [each * scale for each in graph(*inputs)]
"""
MODEL = """\
import torch
def net():
    return torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Tanh()), torch.randn(16, 32)
"""
CONFIG = """\
models: ["model.py:net"]
device: cpu
build: exec sh build.sh
profiles: {ours: {backend: ours, setup: backend.py}}
"""
FAULTY, BROKEN, NET = 20, 14, "model.py:net"


class Repository:
    def __init__(self, root):
        self.root, self.commits, self.scratch = root / "project", [], root / "tmp"
        self.scratch.mkdir()
        self.root.mkdir()
        self.git("init", "--quiet", "--initial-branch", "main")
        self.env = os.environ | {"TMPDIR": str(self.scratch), "PYTHONDONTWRITEBYTECODE": "1"}

    def git(self, *arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *who, *arguments], cwd=self.root, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", f"Change {len(self.commits)}")
        self.commits.append(self.git("rev-parse", "HEAD"))

    def state(self):
        status = self.git("--no-optional-locks", "status", "--porcelain", "--branch", "--ignored")
        index = (self.root / ".git/index").read_bytes()
        return status, index, self.git("worktree", "list"), list(self.scratch.glob("accuracy*"))

    def run(self, *arguments, **env):
        """Every command, however it ends, leaves the repository as it was."""
        before = self.state()
        done = accuracy_bot(*arguments, cwd=self.root, env=self.env | env)
        assert self.state() == before
        return done


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    made = Repository(tmp_path_factory.mktemp("original"))
    first = {"backend.py": BACKEND, "model.py": MODEL, ".github/accuracy.yml": CONFIG}
    for number in range(30):
        scale = 1.0002 if number >= FAULTY else 1
        build = "echo no such header; exit 3" if number == BROKEN else "true"
        made.commit(first | {"our_scale.py": f"SCALE = {scale}  # {number}\n", "build.sh": build})
    return made


@pytest.fixture
def repository(original, tmp_path):
    made = Repository(tmp_path)
    made.git("pull", "--quiet", original.root, "main")
    made.commits = list(original.commits)
    return made


@pytest.mark.slow
def test_bisect_names_the_commit_past_one_that_does_not_build(repository):
    commits = repository.commits
    done = repository.run("bisect", NET, "--good", commits[0], "--bad", "HEAD", "--format", "json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["first_bad"]) == (0, commits[FAULTY])
    assert found["skipped"] == [commits[BROKEN]] and found["measurements"] <= 9
    (case,) = found["report"]["cases"]
    assert (case["status"], case["verdict"], bool(case["finding"])) == ("pass", "fail", True)


@pytest.mark.torch
def test_compare_is_bit_identical_across_a_harmless_commit_of_a_branch(repository):
    repository.git("checkout", "--quiet", "-b", "work", repository.commits[3])
    repository.commit({"our_scale.py": "SCALE = 1\n"})
    done = repository.run("compare")
    assert done.returncode == 0 and repository.commits[3][:7] in done.stdout
    assert "| `model.py:net` | ours | bit-identical |" in done.stdout


@pytest.mark.slow
def test_compare_is_red_across_the_fault_and_sees_other_settings(repository):
    done = repository.run("compare", "--base", repository.commits[FAULTY - 1])
    assert done.returncode == 1 and "❌" in done.stdout and "| changed |" in done.stdout
    done = repository.run("compare", "--base-set", "backend=eager", "--format", "json")
    assert json.loads(done.stdout)["cases"][0]["change"] == "new_failure"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "--base", "nope"], "--base nope: git knows no such commit"),
        (["compare"], "is the working tree itself"),
        (["compare", "--base-set", "dtype=float16"], "both sides need the same"),
        (["compare", "--base", f"HEAD~{29 - BROKEN}"], "no such header"),
        (["bisect", NET, "--good", f"HEAD~{29 - BROKEN}"], "`build` exited with 3"),
        (["bisect", NET, "--good", "HEAD", "--bad", "HEAD~1"], "does not come before"),
        pytest.param(
            ["bisect", NET, "--good", "HEAD~2"],
            "is not good: model.py:net (ours) has a finding",
            marks=pytest.mark.torch,
        ),
    ],
)
def test_a_mistake_gets_a_clear_error(repository, arguments, words):
    done = repository.run(*arguments)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("clone", ["--depth=2", "--single-branch"])
@pytest.mark.parametrize(
    "command",
    [
        ["compare"],
        ["bisect", NET, "--good", "origin/trunk~1"],
        ["baseline", "get", "--store", "../store", "--commit", "origin/trunk", "--out", "-"],
    ],
)
def test_a_partial_clone_is_told_a_fetch_that_works(repository, monkeypatch, clone, command):
    base = clone_a_branch(repository, clone)
    record(repository, base, sound())
    done = repository.run(*command)
    assert done.returncode == 2
    subprocess.run(done.stderr.split("`")[1], shell=True, cwd=repository.root, check=True)
    monkeypatch.chdir(repository.root)
    assert History().merge_base(default_branch(repository.root)) == base
    assert get_from_folder(Path("../store"), "origin/trunk", None).entry.commit == base
    assert "Write origin/trunk." in repository.run("compare", "--base", "trunk").stderr


def test_a_shallow_clone_gets_a_whole_baseline_or_what_to_fetch(repository, monkeypatch):
    record(repository, clone_a_branch(repository, "--depth=2"), passing("a"), passing("b"))
    monkeypatch.chdir(repository.root)
    head, store = repository.commits[-1], Path("../store")
    with pytest.raises(InputError, match="git fetch --unshallow"):
        get_from_folder(store, "HEAD", None)
    record(repository, head, passing("a"), missing=[case("b")])
    with pytest.raises(InputError, match="git fetch --unshallow"):
        get_from_folder(store, "HEAD", None)
    record(repository, head, passing("b"))
    assert len(get_from_folder(store, "HEAD", None).results.attempts) == 2


def clone_a_branch(repository, option):
    """Returns the commit at which it left the default branch."""
    repository.git("branch", "--move", "feature")
    repository.git("checkout", "--quiet", "-b", "trunk", repository.commits[10])
    repository.git("clone", "--quiet", option, "-b", "feature", repository.root.as_uri(), "../part")
    repository.root = repository.root.with_name("part")
    return repository.commits[10]


def record(repository, commit, *attempts, **more):
    day = datetime(2025, 8, 1 + repository.commits.index(commit), tzinfo=timezone.utc)
    store = Store.in_folder(repository.root.with_name("store"))
    store.add(results(*attempts, commit=commit, **more), day)


def test_in_a_hook_the_users_index_is_left_alone(repository):
    (repository.root / "new.txt").touch()
    repository.git("add", "new.txt")
    index = str(repository.root / ".git/index")
    done = repository.run("compare", "--base", f"HEAD~{29 - BROKEN}", GIT_INDEX_FILE=index)
    assert "no such header" in done.stderr


def test_a_base_that_does_not_build_leaves_the_last_runs_files(repository, tmp_path):
    save_results(results(sound()), earlier := tmp_path / "r.base.json")
    before = earlier.read_bytes()
    done = repository.run("compare", "--base", f"HEAD~{29 - BROKEN}", "--out", tmp_path / "r.json")
    assert "no such header" in done.stderr and earlier.read_bytes() == before


@pytest.mark.slow
def test_a_base_that_lacks_an_ignored_file_is_not_a_fix(repository, tmp_path):
    repository.commit({".gitignore": "w.txt", "w.txt": "", "model.py": f"{MODEL}open('w.txt')\n"})
    repository.commit({"our_scale.py": "SCALE = 1\n"})
    done = repository.run("compare", "--base", "HEAD~1", "--out", tmp_path / "out/r.json")
    assert done.returncode == 1 and "did not run at the base" in done.stdout
    (failed,) = load_results(tmp_path / "out/r.base.json").attempts
    assert "w.txt" in (tmp_path / "out" / failed.log).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("began_bad", [True, False])
def test_a_merged_branch_is_blamed_only_if_it_began_good(repository, began_bad):
    repository.git("checkout", "--quiet", "-b", "side", repository.commits[-1 if began_bad else 0])
    for number in range(3):
        repository.commit(
            {"notes.txt": str(number)} | ({} if began_bad else {"our_scale.py": "SCALE = 2\n"})
        )
    first_of_side = repository.commits[-3]
    repository.git("checkout", "--quiet", "main")
    repository.commit({"our_scale.py": "SCALE = 1\n"})
    good = repository.commits[-1]
    repository.git("merge", "--quiet", "--no-edit", "-X", "theirs", "side")
    repository.commit({"our_scale.py": "SCALE = 3\n"})
    found = json.loads(repository.run("bisect", NET, "--good", good, "--format", "json").stdout)
    assert found["first_bad"] == (repository.commits[-1] if began_bad else first_of_side)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_during_a_build_leaves_nothing(repository, tmp_path, number):
    started = tmp_path / "started"
    repository.commit({"build.sh": f"echo $$ > {started}; exec sleep 100"})
    repository.commit({"build.sh": "true"})
    before = repository.state()
    command = [*COMMAND, "compare", "--base", "HEAD~1"]
    with subprocess.Popen(
        command,
        cwd=repository.root,
        env=repository.env,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while not (started.exists() and started.read_text()) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == 130 and repository.state() == before
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.read_text()), 0)


def test_ctrl_c_just_as_a_build_starts_leaves_nothing(repository, monkeypatch):
    builds = []

    class Interrupted(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if options.get("shell"):
                builds.append(self)
                signal.raise_signal(signal.SIGINT)

    monkeypatch.chdir(repository.root)
    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            pytest.raises(KeyboardInterrupt),
            open_worktree(History(), sys.executable, "exec sleep 10") as worktree,
        ):
            worktree.switch_to(repository.commits[0])
    finally:
        signal.signal(signal.SIGINT, before)
    assert [build.returncode for build in builds] == [-signal.SIGKILL]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["editable", "copied", "built", "stale"])
def test_the_base_never_runs_the_working_trees_code(repository, tmp_path, how):
    site = tmp_path / "site"
    site.mkdir()
    copy = 'cp src/our_scale.py "$VIRTUAL_ENV"/lib/*/site-packages/'
    install = copy if how in ("built", "stale") else "true"
    (repository.root / "our_scale.py").unlink()
    for scale in (1, 1.0002):
        repository.commit({"src/our_scale.py": f"SCALE = {scale}\n", "build.sh": install})
    found_in = repository.root / "src" if how in ("editable", "built") else site / "site-packages"
    if not found_in.exists():
        found_in.mkdir()
        (found_in / "our_scale.py").write_text(f"SCALE = {1 if how == 'stale' else 1.0002}\n")
    (site / "sitecustomize.py").write_text(f"import sys; sys.path.append({str(found_in)!r})")
    done = repository.run("compare", "--base", "HEAD~1", PYTHONPATH=str(site))
    assert done.returncode == (1 if how == "built" else 2)
    assert ("be compared with itself" in done.stderr) == (how in ("editable", "copied"))
    assert ("Install your code again" in done.stderr) == (how == "stale")


def test_a_copy_on_pythonpath_counts_as_installed(tmp_path, monkeypatch):
    root, changed = tmp_path / "project", {"src/ours/scale.py"}
    source, copy = root / "src/ours/scale.py", tmp_path / "target/ours/scale.py"
    for path in (source, copy):
        path.parent.mkdir(parents=True)
        path.write_text("SCALE = 2\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "target"))
    check_commit([copy], root, {"src/theirs/scale.py"}, sys.executable)
    check_working_tree([copy], root, changed)
    with pytest.raises(SameCode, match="an installed copy"):
        check_commit([copy], root, changed, sys.executable)
    source.write_text("SCALE = 3\n")
    with pytest.raises(SameCode, match="Install your code again"):
        check_working_tree([copy], root, changed)


@pytest.mark.parametrize(("source", "is_refused"), [("project", True), ("project-2", False)])
def test_a_library_that_pip_built_from_the_checkout_is_seen(tmp_path, source, is_refused):
    info = tmp_path / "site-packages/ours-1.dist-info"
    info.mkdir(parents=True)
    (library := info.with_name("_ours.so")).touch()
    (info / "RECORD").write_text("_ours.so,,\n")
    origin = {"url": (tmp_path / source).as_uri(), "dir_info": {}}
    (info / "direct_url.json").write_text(json.dumps(origin))
    with pytest.raises(SameCode) if is_refused else contextlib.nullcontext():
        check_commit([library], tmp_path / "project", {"ours.cpp"}, sys.executable)


@pytest.mark.slow
def test_a_fault_that_shows_every_other_run_is_found_and_a_hole_gives_a_range(repository, tmp_path):
    ends = ["--good", repository.commits[FAULTY - 3], "--bad", repository.commits[FAULTY + 2]]
    done = repository.run("bisect", NET, *ends, EVERY_OTHER_RUN=str(tmp_path / "count"))
    assert f"The first bad commit is `{repository.commits[FAULTY]}`" in done.stdout
    repository.commit({"our_scale.py": "SCALE = 1\n"})
    repository.commit({"build.sh": "false"})
    repository.commit({"our_scale.py": "SCALE = 2\n", "build.sh": "true"})
    done = repository.run("bisect", NET, "--good", "HEAD~2")
    assert done.returncode == 1 and "is one of 2" in done.stdout
