"""Whether a model has a place where rounding can make a gradient jump, as a ReLU has at zero."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from ..hooks import torch_internals
from ..inside import wide
from ..runs.prepared import PreparedCase
from ..runs.trial import Call

# Most kinks show as a mask or an index that is made from floats. These make theirs unseen.
_KINKED = re.compile(
    r"relu|hard|sign|sgn|floor|ceil|round|trunc|frac|remainder|fmod|heaviside|quant|dist|margin"
)
_SMOOTH_BACKWARD = re.compile(
    r"convolution|_norm|softmax|attention|gelu|silu|sigmoid|tanh|mish|glu|softplus|avg_pool"
    r"|embedding_dense|nll_loss|mse_loss|dropout|upsample|_pad|select|slice|unfold|diagonal"
)


class _Found(Exception):
    pass


def could_flip(case: PreparedCase) -> bool:
    """By one eager call, which ends at the first kink. What cannot be looked into may have one."""
    if case.has_kinks is None:
        case.has_kinks = True
        trial = case.trial("eager", stepping=False)
        with contextlib.suppress(Exception), torch_internals.around_operators(_until_a_kink):
            trial.run(Call(case.subject.inputs))
            case.has_kinks = False
    return case.has_kinks


def _until_a_kink(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if not torch_internals.is_torchs_operator(operator):
        raise _Found
    name, result = torch_internals.operator_name(operator), operator(*args, **kwargs)
    given, made = (
        [wide.unit(each.dtype) for each in torch_internals.tensors_in(side)]
        for side in (args, result)
    )
    if not any(given):
        return result
    is_hidden = "backward" in name and not _SMOOTH_BACKWARD.search(name)
    # A cast to fewer bits decides too, since the float64 run makes it as well.
    decides = not all(0 < each <= min(filter(None, given)) for each in made)
    is_bookkeeping = re.search("_like|new_|dropout|attention|batch_norm", name)
    if is_hidden or _KINKED.search(name) or (decides and not is_bookkeeping):
        raise _Found
    return result
