"""The checks from inside, on real Inductor. They use a GPU, with CUDA graphs, if there is one."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.results import Results
from accuracy_bot.report import links, notices
from accuracy_bot.wire.policy import FLOAT32
from tests.worker.test_gpu import measure_on_device

FILE = Path(__file__).with_name("link_models.py")
ACTIVATION = next(
    n for n, s in enumerate(FILE.read_text().splitlines(), 1) if "the activation" in s
)
HALF = {"dtype": "bfloat16"}
AMP = {"dtype": "amp_bf16", "mode": "training", "optimizer": "none"}
SOUND = {
    "inference": ("block", HALF | {"dynamic": True}),
    "training": ("block", AMP | {"optimizer": "adam"}),
    "awkward": ("awkward", AMP),
    "view_of_a_weight": ("view_of_a_weight", HALF),
    "repeated": ("repeated", AMP),
    "joined": ("joined", HALF),
    "spread": ("spread", {}),
    "normed": ("normed", HALF),
    "divided_first": ("divided_first", HALF),
    "large_sums": ("large_sums", {"dtype": "float16"}),
    "dropped_path": ("dropped_path", HALF),
    "dropped_and_unused": ("dropped_and_unused", {"mode": "training"}),
    "folded_constant": ("scaled_by_a_folded_constant", HALF),
    "masked_by_numpy": ("masked_by_numpy", HALF),
    "weight_normed": ("weight_normed", AMP),
    "lazy_registry": ("with_a_lazy_registry", {}),
    "masked_sideways": ("masked_sideways", {}),
    "checkpointed": ("checkpointed", AMP),
    "normed_in_a_checkpoint": ("normed_in_nested_checkpoints", AMP),
    "normed_in_a_reentrant_checkpoint": ("normed_in_a_reentrant_checkpoint", AMP),
    "compiled_inside_a_checkpoint": ("compiled_inside_a_checkpoint", AMP),
    "hooked": ("hooked", AMP),
    "sampled": ("sampled", AMP),
    "few_means": ("few_means", HALF),
    "scaled_branch": ("scaled_branch", HALF | {"mode": "training"}),
    "rescaled": ("rescaled", HALF | {"mode": "training"}),
    "nan_by_design": ("nan_by_design", {"mode": "training"}),
}
FAULTS = {
    "wrong_gradient": (AMP, "rewrite", "aten.gelu_backward"),
    "wrong_pass": (HALF, "rewrite", "aten.addmm"),
    "wrong_early_pass": (HALF, "rewrite", "gelu"),
    "wrong_kernel": (HALF, "kernels", "aten.erf"),
}
# Each has a sound operator beside the wrong one that could be taken for it, or little to go by.
OBSCURED = {
    "wrong_in_each_repeat": (HALF, "aten.gelu"),
    "wrong_behind_a_selection": (AMP, "aten.gelu_backward"),
    "wrongly_zero": (AMP, "aten.mm"),
    "wrong_behind_a_softmax": (AMP, "aten.gelu_backward"),
    "wrong_before_a_norm": (AMP, "aten.convolution"),
    "wrong_in_a_small_buffer": (HALF, "aten.sigmoid"),
    "wrong_in_few_means": (HALF, "aten.mean"),
    "wrong_behind_the_mean_loss": (HALF | {"mode": "training"}, "aten.cos"),
    "wrongly_rescaled": (HALF | {"mode": "training"}, "aten.mul"),
    "wrong_in_a_sum": (HALF, "aten.var_mean"),
    "wrongly_tossed": (HALF, "aten.gelu"),
    "wrong_behind_a_dropped_path": (HALF, "aten.erf"),
    "wrong_beside_a_folded_constant": (HALF, "aten.mm"),
    "wrong_behind_numpys_mask": (HALF, "aten.gelu"),
    "wrong_after_a_buffer_that_cannot_be_compared": (HALF, "aten.erf"),
    "wrong_beside_a_hook": (AMP, "aten.gelu_backward"),
    "wrong_in_a_checkpoint": (AMP, "aten.gelu_backward"),
    "wrong_beside_a_norm_in_a_checkpoint": (AMP, "aten.gelu_backward"),
    "wrong_kernel_in_a_checkpoint": (AMP, "aten.erf"),
}
OTHERS = {
    "wrong_capture": HALF | {"backend": "eager"},
    "undeclared_mutation": {},
    "near_ties": HALF,
    "picked": HALF,
    "python_floats": HALF,
    "numpy_floats": HALF,
    "wrong_python_floats": HALF,
    "floats_changed_outside_the_graph": HALF,
    "statistics_lost_in_a_checkpoint": AMP,
    "recomputed_from_a_changed_buffer": {"mode": "training"},
    "nan_that_is_lost": {"mode": "training"},
    "broken_hook": HALF,
    "spread_that_cancels": {},
    "far_from_zero": {},
    "tossed": HALF,
    "first_write_wins": {},
    "wrong_beside_a_race": {},
    "changes_a_weight": {},
    "draws_in_eager": {},
    "unrepeatable": HALF | {"non_deterministic": True},
    "wrong_and_unrepeatable": HALF | {"non_deterministic": True},
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    own = OTHERS | {name: how for name, (how, *_) in (FAULTS | OBSCURED).items()}
    cases = SOUND | {name: (name, how) for name, how in own.items()}
    cases = {name: (f"{FILE}:{model}", how) for name, (model, how) in cases.items()}
    return measure_on_device(tmp_path_factory.mktemp("links"), cases)


def judged(attempt):
    return compare(Results(attempts=[attempt])).cases[0]


def states(result):
    return links.states(result.outcome.shown.evidence)


@pytest.mark.parametrize("name", SOUND)
def test_every_link_of_a_sound_compile_holds(attempts, name):
    found = judged(attempts[name])
    assert (found.verdict, set(states(found).values())) == ("pass", {"holds"}), found.finding
    assert not list(links.errors(attempts[name]))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_far_below_rounding_is_located(attempts, name):
    _, link, operator = FAULTS[name]
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert (found.outcome.status, found.verdict) == ("pass", "fail")
        assert [each for each, state in states(found).items() if state != "holds"] == [link]
        said = found.diagnosis
        assert (said.cause, said.stage, said.operator) == ("bug", link, operator)
        assert said.module.startswith("0")
        assert said.source.endswith(f"link_models.py:{ACTIVATION}")


@pytest.mark.parametrize("name", OBSCURED)
def test_an_obscured_fault_names_its_own_operator(attempts, name):
    assert judged(attempts[name]).diagnosis.operator == OBSCURED[name][1]


def test_a_copy_for_a_library_or_a_cat_is_compared_too(attempts):
    kernels = judged(attempts["joined"]).outcome.shown.evidence.links["kernels"]
    # The convolution's own result is compared only after it is laid out as eager's.
    assert kernels.compared >= kernels.total - 1 > 3


@pytest.mark.parametrize("name", ["normed", "divided_first"])
def test_the_sum_of_a_mean_or_a_variance_is_compared_too(attempts, name):
    kernels = judged(attempts[name]).outcome.shown.evidence.links["kernels"]
    assert kernels.is_whole
    assert kernels.compared == kernels.total > 1


@pytest.mark.parametrize(
    "name", ["far_from_zero", "tossed", "first_write_wins", "dropped_path", "checkpointed"]
)
def test_the_links_allow_what_a_sound_kernel_may_do(attempts, name):
    found = attempts[name].close_look.links[1:]
    assert [(each.departures, each.gaps, each.error) for each in found] == [((), (), None)] * 2


def test_a_race_excuses_only_the_elements_that_it_is_for(attempts):
    assert states(judged(attempts["wrong_beside_a_race"]))["kernels"] == "fails"


def test_runs_that_differ_excuse_no_rewrite_or_kernel(attempts):
    expected = {"wrong_pass": "fail", "wrong_kernel": "fail", "wrong_capture": "pass"}
    for name, verdict in (expected | {"inference": "pass"}).items():
        limits = attempts[name].limits.model_copy(update={"non_deterministic": True})
        assert judged(attempts[name].model_copy(update={"limits": limits})).verdict == verdict


def test_the_graphs_are_checked_though_eager_does_not_repeat_itself(attempts):
    sound, wrong = attempts["unrepeatable"], attempts["wrong_and_unrepeatable"]
    assert (sound.eager_runs_differ, wrong.eager_runs_differ) == (True, True)
    assert states(judged(sound)) == {"capture": None, "rewrite": None, "kernels": "holds"}
    assert "vary from call to call" in sound.close_look.links[0].gaps[0]
    assert judged(sound).verdict == "pass"
    assert (judged(wrong).verdict, judged(wrong).diagnosis.operator) == ("fail", "aten.erf")


def test_dynamo_is_not_blamed_for_a_weight_that_a_pass_changes(attempts):
    found = judged(attempts["changes_a_weight"])
    assert (found.diagnosis.stage, found.finding.link) == ("rewrite", "rewrite")


def test_what_orders_the_draws_is_not_compiled_itself(attempts):
    found = attempts["draws_in_eager"]
    assert (judged(found).verdict, found.close_look.links[1].total) == ("pass", 1)


def test_a_rewrite_that_is_exact_on_paper_and_loses_digits_is_red(attempts):
    found = judged(attempts["spread_that_cancels"])
    assert (found.outcome.status, found.verdict, found.finding.kind) == ("pass", "fail", "error")
    assert found.outcome.shown.evidence.excess(found.finding.tensor) < FLOAT32.bug_excess


def test_what_dynamo_recorded_is_checked_for_any_backend(attempts):
    found = judged(attempts["wrong_capture"])
    assert states(found) == {"capture": "fails", "rewrite": None, "kernels": None}


def test_an_operator_that_breaks_its_declaration_is_blamed_and_not_the_compiler(attempts):
    found = judged(attempts["undeclared_mutation"])
    assert found.diagnosis.operator == "link_models.doubles_its_input"
    assert "opcheck" in found.advice.next_step


def test_an_argmax_that_rounding_decides_is_green(attempts):
    found = judged(attempts["near_ties"])
    assert (found.outcome.status, found.verdict) == ("fail_accuracy", "pass")
    assert "first at [" in " ".join(notices.warnings(found))


def test_a_float_that_follows_such_a_pick_is_excused_only_as_far_as_rounding_explains(attempts):
    def with_error(least_ratio):
        """PyTorch's rule fails it on this input, and further inputs leave this ratio."""
        attempt = attempts["picked"]
        (picks, floats), table = attempt.tensors, type(attempt.tensors)
        off = floats._replace(compiled_rmse=0.5, eager_rmse=0.01, close_at=1.0)
        kept = [each for each in attempt.close_look.tensors if each.name == picks.name]
        kept.append(off._replace(call="judged", least_ratio=least_ratio))
        look = attempt.close_look.model_copy(update={"tensors": table(kept)})
        return attempt.model_copy(update={"tensors": table([picks, off]), "close_look": look})

    assert judged(attempts["picked"]).verdict == "pass"
    for stored in (lambda attempt: attempt, summarise):
        verdicts = [judged(stored(with_error(each))).verdict for each in (1.0, 20.0)]
        assert verdicts == ["pass", "fail"]


@pytest.mark.parametrize("name", ["python_floats", "numpy_floats"])
def test_a_float_that_pytorch_judges_with_no_reference_may_be_a_rounding_off(attempts, name):
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert (found.outcome.status, found.verdict) == ("fail_accuracy", "pass")
        assert "no float64 reference" in " ".join(notices.warnings(found))


@pytest.mark.parametrize("name", ["wrong_python_floats", "floats_changed_outside_the_graph"])
def test_such_a_float_is_red_if_it_is_wrong(attempts, name):
    found = judged(attempts[name])
    assert (found.outcome.status, found.verdict) == ("fail_accuracy", "fail")


def test_a_checkpoints_second_update_is_left_out_and_its_first_is_not(attempts):
    assert "after one update" in " ".join(attempts["normed_in_a_checkpoint"].close_look.left_out)
    assert "after one update" not in " ".join(attempts["checkpointed"].close_look.left_out)
    found = judged(attempts["statistics_lost_in_a_checkpoint"])
    assert found.verdict == "fail"
    assert "num_batches_tracked" in found.finding.message


def test_a_buffer_that_holds_nan_by_design_must_keep_it(attempts):
    found = judged(attempts["nan_that_is_lost"])
    assert (found.verdict, found.outcome.shown.worst.name) == ("fail", "best")


def test_the_compiler_is_not_blamed_for_what_a_checkpoint_does_in_eager_too(attempts):
    attempt = attempts["recomputed_from_a_changed_buffer"]
    assert judged(attempt).verdict == "pass"
    assert "a buffer that it has changed" in attempt.close_look.links[1].gaps[0]


def test_a_sample_that_rounding_decides_is_traced_on_the_iteration_that_drew_it(attempts):
    judged_call = [each for each in attempts["sampled"].close_look.tensors if each.call == "judged"]
    assert [each.unmoved for each in judged_call if each.differing] == [0]


def test_a_hook_that_breaks_is_reported_and_spoils_no_compile(attempts):
    found = judged(attempts["broken_hook"])
    assert (found.outcome.status, states(found)["kernels"]) == ("pass", None)
    assert "The check of the kernels did not run at all" in " ".join(notices.warnings(found))


def test_a_buffer_that_cannot_be_compared_is_reported(attempts):
    found = judged(attempts["wrong_after_a_buffer_that_cannot_be_compared"])
    assert "too large" in " ".join(notices.warnings(found))


def test_a_link_that_nearly_fails_proves_no_rounding(attempts):
    look = attempts["near_ties"].close_look
    nearly = [replace(e, excess=6.0) if e.link == "kernels" else e for e in look.links]
    changed = {"close_look": look.model_copy(update={"links": tuple(nearly)})}
    assert judged(attempts["near_ties"]).verdict == "pass"
    assert judged(attempts["near_ties"].model_copy(update=changed)).verdict == "fail"


def test_an_integer_that_no_rounding_gives_is_not_excused(attempts):
    look = attempts["near_ties"].close_look
    tensors = type(look.tensors)(each._replace(reached=0.1) for each in look.tensors)
    changed = {"close_look": look.model_copy(update={"tensors": tensors})}
    assert judged(attempts["near_ties"].model_copy(update=changed)).verdict != "pass"


def test_tritons_wrapper_gains_a_line_after_each_kernel_and_nothing_else():
    script = [sys.executable, FILE.with_name("triton_wrapper.py")]
    plain, watched = json.loads(subprocess.check_output(script))
    assert [line for line in watched if "_probe" not in line] == plain
    before = [watched[n - 1].split()[0] for n, line in enumerate(watched) if "_probe" in line]
    assert [each[:10] for each in before] == ["triton_poi", "extern_ker", "triton_per"]
