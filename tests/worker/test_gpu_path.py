"""What differs on a GPU, as far as a CPU can show it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.status import assess
from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.records.settings import Case
from accuracy_bot.report.notices import notes, warnings_of
from accuracy_bot.runner.cache import Cache
from accuracy_bot.worker.event_log import is_out_of_memory
from accuracy_bot.worker.runs.subject import home_of, move_model
from tests import builders
from tests.command import measure

CASE = Case(model="convit_base", device="cuda")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("CUBLAS_STATUS_ALLOC_FAILED", True),
        ("CUDA_ERROR_OUT_OF_MEMORY", True),
        ("UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY", True),
        ("miopenStatusAllocFailed", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("out of resource: shared memory, Required: 131072", False),
    ],
)
def test_each_library_has_its_own_words_for_out_of_memory(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


def test_a_prs_copy_of_the_cache_leads_triton_to_no_file_of_mains(tmp_path):
    main = Cache(tmp_path, "main", "t", 10**6)
    (kernel := main.folder / "triton/KEY").mkdir(parents=True)
    (kernel / "k.cubin").write_bytes(b"code")
    for name in ("k", "lost"):
        paths = {f"{name}.cubin": str(kernel / f"{name}.cubin")}
        (kernel / f"__grp__{name}.json").write_text(json.dumps({"child_paths": paths}))
    main.close()
    for _ in ("copied", "opened again"):
        copy = Cache(tmp_path, "pr-1", "t", 10**6)
        (group,) = copy.folder.rglob("__grp__*")
        (path,) = map(Path, json.loads(group.read_text())["child_paths"].values())
        assert (path.is_relative_to(copy.folder), path.read_bytes()) == (True, b"code")
        copy.close()


def test_a_tensor_that_cuda_graphs_overwrote_is_not_called_a_compiler_bug():
    error = "RuntimeError: Error: accessing tensor output of CUDAGraphs that has been overwritten"
    advice = [
        compare(Results(attempts=[Attempt(case=CASE, status="fail_to_run", error=each)]))
        .cases[0]
        .advice.next_step
        for each in (error, "CUDA error: an illegal memory access was encountered")
    ]
    assert ["cudagraphs: false" in each for each in advice] == [True, False]


@pytest.mark.parametrize(
    ("model", "is_exempt", "has_graphs"),
    [
        ("torchbench:alexnet", True, True),
        ("torchbench:detectron2_maskrcnn_r_50_c4", True, True),
        ("torchbench:detectron2_fcos_r_50_fpn", False, True),
        ("torchbench:llama", False, False),
        ("vgg16", False, True),
    ],
)
def test_the_harnesss_exceptions_are_defaults(model, is_exempt, has_graphs):
    settings = Config().settings_for(Case(model=model))
    assert (settings.nondeterministic_ops, settings.cudagraphs) == (is_exempt, has_graphs)


def test_plain_tensors_move_with_the_model_and_keep_their_ties():
    model = torch.nn.BatchNorm1d(2)
    model.mean, model.table = model.running_mean, {"a": [shared := torch.ones(2)], "b": shared}
    move_model(model, home_of(model), torch.device("meta"))
    assert model.mean is model.running_mean
    assert model.table["a"][0] is model.table["b"]
    assert model.table["b"].is_meta
    model.lengths = torch.ones(2)
    assert move_model(model, home_of(model), torch.device("meta")).lengths.is_cpu


def test_a_skipped_cuda_graph_is_a_note():
    assert "skipped CUDA graphs 2 times" in notes(assess(builders.sound(cudagraph_skips=2)))[0]
    assert not notes(assess(builders.sound()))


@pytest.mark.slow
def test_an_operator_with_no_deterministic_kernel_can_be_allowed(tmp_path):
    quick = {"backend": "aot_eager"}
    allowed = quick | {"nondeterministic_ops": True}
    cases = {
        "refused": ("unpooling", quick | {"nondeterministic_ops": False}),
        "allowed": ("unpooling", allowed),
        "far_apart": ("unrepeatable", allowed),
    }
    last = {name: each[-1] for name, each in measure(tmp_path, cases).items()}
    statuses = [each.status for each in last.values()]
    assert statuses == ["eager_1st_run_fail", "pass", "eager_two_runs_differ"]
    assert "nondeterministic_ops: true" in warnings_of(last["refused"])[0]


@pytest.mark.slow
def test_max_autotune_runs_a_template(tmp_path):
    # The template is the only choice, or a busy machine's timings would decide.
    (tmp_path / "setup.py").write_text(
        "import torch._inductor.config as config\n"
        "config.max_autotune_gemm_backends = 'CPP'\n"
        "from torch._inductor.codegen.cpp_template_kernel import CppTemplateCaller\n"
        "def fail(self): raise RuntimeError('a template was chosen')\n"
        "CppTemplateCaller.output_node = fail\n"
    )
    frozen = {"freezing": True}
    watched = frozen | {"setup": "setup.py"}
    cases = {
        "clean": ("mlp", frozen | {"max_autotune": True}),
        "tuned": ("mlp", watched | {"max_autotune": True}),
        "untuned": ("mlp", watched),
    }
    last = {name: each[-1] for name, each in measure(tmp_path, cases).items()}
    assert (last["clean"].status, last["untuned"].status) == ("pass", "pass")
    assert "a template was chosen" in last["tuned"].error


@pytest.mark.slow
def test_the_server_does_not_start_cuda_before_it_forks():
    script = (
        "import torch\n"
        "def started(): raise SystemExit('CUDA was started')\n"
        "torch.cuda.is_available = lambda: True\n"
        "torch.cuda.device_count = lambda: 1\n"
        "torch.cuda._lazy_init = started\n"
        "from accuracy_bot.worker import jobs\n"
        "jobs.preload()\n"
        "for what in ('timm', 'cuda'): jobs.warm_up(what)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
