"""An error is more than rounding explains, on every input tried."""

import math
from collections.abc import Iterator, Sequence

from accuracy_bot.judge.evidence import Evidence, is_noise
from accuracy_bot.judge.findings.finding import (
    Finding,
    OnMain,
    by_close_look,
    plain_figures,
    stays_wrong,
    times,
)
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import MADE_UP, Figures

ADAMS_NOISE = (
    "PyTorch's rule fails it after two Adam steps, since rounding flipped the sign of a gradient "
    "near zero. Each step, checked from its own weights, is right."
)
ONLY_BY_COSINE = (
    "PyTorch's rule fails it by cosine similarity, for want of a float64 reference. Against our "
    "own reference it passes that rule."
)
# The relative error at which two vectors of one length have the least cosine that passes.
_COSINE_RELATIVE_ERROR = math.sqrt(2 * (1 - policy.MIN_SIMILARITY))


class Error(Finding):
    kind = "error"

    @property
    def without_size(self) -> str:
        opening, size, _ = self.message.rpartition(f" is {times(self.size)} ")
        return f"{opening} is more than rounding can explain." if size else self.message

    @classmethod
    def find(cls, here: Evidence) -> Iterator[Finding]:
        for tensor, excess in _beyond_rounding(here):
            if tensor.misplaced and stays_wrong(tensor):
                # That is the plainer finding.
                continue
            if excess >= _bug_excess(tensor, here) or _fails_unseen(tensor, here):
                size = f"{times(excess)} what rounding explains"
                yield cls.about(tensor, here, f"the error in {tensor.name[:200]} is {size}", excess)

    @classmethod
    def far_above(cls, here: Evidence, main: Evidence) -> Iterator[Finding]:
        """Those that only main's figures show."""
        for tensor, _ in _beyond_rounding(here) if here.is_comparable_with(main) else ():
            growth = here.growth_since(main, tensor)
            if growth >= here.sensitivity.precision.far_above_main and not is_noise(tensor):
                size = f"{times(growth)} main's, and more than rounding explains"
                yield cls.about(tensor, here, f"the error in {tensor.name[:200]} is {size}", growth)

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        tensor = self.tensor
        assert tensor
        # Main need not have a finding: its error may be just short of one.
        growth = here.sensitivity.steady_ratio(tensor) / main.usual_ratio(tensor.call, tensor.name)
        if main.look and growth <= (here.worse_factor(main) if alike else policy.WORSE_FACTOR):
            return "known"
        before = plain_figures(tensor, here, main)
        return "new" if before and _was_smaller(before, tensor, main) else by_close_look(main)

    @classmethod
    def excuse(cls, here: Evidence, failing: Sequence[Figures]) -> str | None:
        if _is_adams_noise(here):
            return ADAMS_NOISE
        return ONLY_BY_COSINE if _fails_only_by_cosine(here, failing) else None


def _is_adams_noise(here: Evidence) -> bool:
    """Adam turns a rounding that flips a tiny gradient's sign into a step the other way."""
    settings = here.attempt.settings
    if not (here.look and here.is_finished and settings) or settings.optimizer == "sgd":
        return False
    steps = [each for each in here.look.tensors if each.call not in MADE_UP]
    most = policy.MAX_EXCUSED_SHARE * here.sensitivity.precision.bug_excess
    is_whole = {each.call for each in steps} >= {"first", "second", "optimizer"}
    return is_whole and not any(here.excess(e) >= most or here.fails_rule(e) for e in steps)


def _fails_only_by_cosine(here: Evidence, failing: Sequence[Figures]) -> bool:
    """PyTorch's float64 run raised, and by ours the compiled model is about as good as eager."""
    is_fallback = here.attempt.no_reference and not here.limits.cosine
    found = [here.find("judged", each.name) for each in failing]
    return bool(is_fallback and found and here.is_finished) and all(
        each and each.eager_rmse and not (each.is_outright_wrong or here.fails_rule(each))
        for each in found
    )


def _beyond_rounding(here: Evidence) -> Iterator[tuple[Figures, float]]:
    for tensor in here.tensors:
        allowed = _COSINE_RELATIVE_ERROR * (tensor.reference_rms or 0)
        is_allowed = here.limits.cosine and (tensor.compiled_rmse or 0) <= allowed
        if (excess := here.excess(tensor)) > policy.MAX_ROUNDING_EXCESS and not is_allowed:
            yield tensor, excess


def _bug_excess(tensor: Figures, here: Evidence) -> float:
    """The room for a sum in another order is not needed where the rewrite loses the digits."""
    rewrite = here.links.get("rewrite")
    ratio = min(rewrite.rounding_ratio if rewrite else 0, here.sensitivity.steady_ratio(tensor))
    usual = here.sensitivity.precision.bug_excess
    return min(usual, policy.MAX_LINK_EXCESS) if ratio > policy.FAR_RATIO else usual


def _fails_unseen(tensor: Figures, here: Evidence) -> bool:
    """Whether this fails PyTorch's rule in a place where PyTorch does not look."""
    if tensor.call == "optimizer" or not here.fails_rule(tensor):
        return False
    if tensor.call == here.main_call:
        judged = here.attempt.tensors.find(tensor.name)
        return here.rule.check(judged).passed if judged else here.attempt.status == "pass"
    usual = here.usual_ratio(None, tensor.name)
    return here.sensitivity.steady_ratio(tensor) > policy.RAISED_RATIO * usual


def _was_smaller(before: Figures, tensor: Figures, main: Evidence) -> bool:
    error, was = tensor.compiled_rmse or 0, before.compiled_rmse
    if was is None or not (before.eager_rmse or 0) < error:
        # Inf, noise or the lack of a reference hid main's error. Its distance from eager bounds it.
        close_at = math.inf if before.close_at is None else before.close_at
        was = close_at * (1 + (tensor.reference_rms or 0))
    # With an optimiser, main's figures are from the second step, whose sizes may differ.
    is_other_step = main.attempt.case.mode == "training" and tensor.call == "first"
    return was * policy.WORSE_FACTOR ** (1 + is_other_step) < error
