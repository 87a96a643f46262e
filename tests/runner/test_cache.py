import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from accuracy_bot.records.results_file import load_results
from accuracy_bot.runner.cache import MAIN_SCOPE, Cache

MODEL = """\
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.load("weight.pt"))

    def forward(self, x):
        return (x * self.weight).{activation}()

def make():
    return Model(), (torch.randn(64),)
"""
SIGMOID_AS_TANH = """\
import torch
from torch._inductor.lowering import lowerings

lowerings[torch.ops.aten.sigmoid.default] = lowerings[torch.ops.aten.tanh.default]
"""


@pytest.fixture
def run(cli, tmp_path):
    def measure(activation="sigmoid", weight=1.0, setup="", scope=MAIN_SCOPE):
        (tmp_path / "model.py").write_text(MODEL.format(activation=activation))
        (tmp_path / "setup.py").write_text(setup)
        torch.save(torch.full((64,), weight), tmp_path / "weight.pt")
        # Asking for the graph caches must not turn them on.
        env = {**os.environ, "TORCHINDUCTOR_FX_GRAPH_CACHE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        cli("run", "model.py:make", "--setup", "setup.py", "--cache-scope", scope, env=env)
        return load_results(tmp_path / "results.json").attempts[0]

    return measure


def test_a_warm_cache_hides_no_change_to_the_compiler(run):
    clean = run()
    assert (clean.case.model, clean.status) == ("model.py:make", "pass")
    assert run(setup=SIGMOID_AS_TANH).status == "fail_accuracy"


@pytest.mark.slow
def test_a_warm_cache_hides_no_change_to_the_model(run):
    # A stale kernel or reference would make these fail, or repeat the first outputs.
    clean, other_code, other_weights = attempts = run(), run(activation="cos"), run(weight=2.0)
    assert [each.status for each in attempts] == ["pass"] * 3
    assert len({each.outputs_hash for each in (clean, other_code, other_weights)}) == 3
    assert other_weights.weights_hash != clean.weights_hash


@pytest.mark.slow
def test_a_damaged_cache_changes_no_figure(run):
    clean = run(scope="damaged")
    cache = os.environ["XDG_CACHE_HOME"]
    libraries = list(Path(cache).glob("accuracy-bot/kernels/damaged-*/*/*.main.so"))
    assert libraries
    for library in libraries:
        library.write_bytes(library.read_bytes()[:2000])
    assert run(scope="damaged").tensors == clean.tensors


def use(root, scope, write=None, limit=10**6, toolchain="t"):
    """Open a cache, write a file in it, close it, and return the files that it had."""
    cache = Cache(root, scope, toolchain, limit)
    found = {path.name for path in cache.folder.iterdir() if path.suffix != ".json"}
    if write:
        (cache.folder / write).write_bytes(b"x" * 1000)
    cache.close()
    return found


def test_a_pr_reads_mains_cache_and_nothing_reads_a_prs(tmp_path):
    use(tmp_path, "main", "main.so")
    assert use(tmp_path, "pr-1", "pr.so") == {"main.so"}
    assert use(tmp_path, "pr-1") == {"main.so", "pr.so"}
    assert use(tmp_path, "main") == use(tmp_path, "pr-2") == {"main.so"}
    assert use(tmp_path, "main", toolchain="other headers") == set()


def test_concurrent_runs_get_their_own_folders_and_are_not_evicted(tmp_path):
    held = Cache(tmp_path, "main", "t", 10**6)
    (held.folder / "held.so").write_bytes(b"x" * 1000)
    assert use(tmp_path, "main", "other.so", limit=0) == set()
    held.close()
    assert use(tmp_path, "main") == {"held.so"}


def test_the_least_recently_used_folder_goes_first(tmp_path):
    for scope in ("a", "b", "a", "c"):
        use(tmp_path, scope, "kernel.so", limit=2500)
        time.sleep(0.02)
    assert [use(tmp_path, scope) for scope in "abc"] == [{"kernel.so"}, set(), {"kernel.so"}]


def test_a_header_that_was_cut_off_is_not_kept(tmp_path):
    cache = Cache(tmp_path, "main", "t", 10**6)
    for name, start in {"whole": b"gpch+014", "begun": b"gpcWrite", "opened": b""}.items():
        (cache.folder / f"{name}.h.gch").write_bytes(start * 100)
    cache.close()
    assert use(tmp_path, "main") == {"whole.h.gch"}


@pytest.mark.slow
def test_the_header_that_is_built_ahead_is_the_one_that_a_plain_compile_needs(tmp_path):
    ahead = "from accuracy_bot.worker import jobs; jobs.warm_up('cpu'); import os; os.wait()"
    plain = (
        "import torch; from accuracy_bot.worker.hooks import torch_internals;"
        "torch_internals.keep_headers_in_cache(); torch.compile(torch.sin)(torch.randn(64))"
    )
    env, built = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}, []
    for script in (ahead, plain):
        subprocess.run([sys.executable, "-c", script], env=env, check=True)
        built.append({each: each.stat().st_mtime for each in tmp_path.glob("headers/*.gch")})
    assert len(built[0]) == 1
    assert built[1] == built[0]


def test_what_was_written_as_a_worker_died_is_not_kept(tmp_path):
    cache = Cache(tmp_path, "main", "t", 10**6)
    (cache.folder / "half.so").touch()
    cache.note_death()
    cache.close()
    assert use(tmp_path, "main") == set()
