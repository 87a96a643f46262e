"""A stage of the compile, checked on its own inputs, does not give what the stage before does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings.finding import Finding, OnMain, by_close_look, when
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.links import Departure, Link, Place

ROUNDING = (
    "Each stage of the compile was checked on its own inputs and is right, so it is rounding."
)
_WHAT = {
    "capture": "Dynamo's graph, run by eager's own kernels, does not give eager's results",
    "rewrite": "The compiler's rewrite of the graph changes its mathematics",
    "kernels": "A generated kernel does not compute its part of the graph",
}


@dataclass(frozen=True, kw_only=True)
class BrokenLink(Finding):
    kind = "link"
    is_seen_inside = True
    link: Link
    departure: Departure

    @classmethod
    def find(cls, here: Evidence) -> Iterator["BrokenLink"]:
        # The capture comes last, since it runs on weights that wrong code may have changed.
        for link, figures in sorted(here.links.items(), key=lambda each: each[0] == "capture"):
            for each in figures.departures:
                if each.excess > here.most_excess(link):
                    words = _in_words(link, each)
                    if each.call:
                        words += f" That is {when(each.call, here).replace('On', 'on', 1)}."
                    yield cls(words, call=each.call, link=link, departure=each)

    def on_main(self, here: Evidence, main: Evidence, alike: Sequence[Finding]) -> OnMain:
        ours = self.departure
        for each in alike:
            assert isinstance(each, BrokenLink)
            is_same = (each.link, each.departure.place.operator) == (self.link, ours.place.operator)
            if is_same and ours.error <= here.worse_factor(main) * each.departure.error:
                return "known"
        if (theirs := main.links.get(self.link)) and theirs.compared:
            return "new"
        if here.has_bits_of(main):
            return "known"
        if main.look and main.look.links is None and main.is_finished:
            return "unseen"
        return "unknown" if theirs and theirs.error else by_close_look(main)

    @classmethod
    def diagnose(cls, here: Evidence) -> Diagnosis | None:
        case, found = here.attempt.case, list(cls.find(here))
        if not found:
            is_rounding = is_proved_rounding(here)
            return (
                Diagnosis(case=case, cause="rounding", evidence=[ROUNDING]) if is_rounding else None
            )
        place = found[0].departure.place
        return Diagnosis(
            case=case,
            cause="bug",
            backend=here.attempt.own_backend
            or (here.attempt.settings and here.attempt.settings.backend),
            stage="custom operator" if place.broken_declaration else found[0].link,
            operator=place.operator,
            part_of=place.part_of,
            module=place.module,
            source=place.source,
            evidence=[each.message for each in found],
        )

    @classmethod
    def excuse(cls, here: Evidence, failing: Sequence[Figures]) -> str | None:
        """PyTorch's rule has no reference for integers, nor for Python, NumPy or complex numbers.

        Rounding decides an `argmax` among near-ties, and all that follows from one that it moved.
        """
        found = [here.find(None, each.name) for each in failing]
        moved = [each for each in found if each and each.is_decided_by_rounding]
        is_shown = failing and here.is_finished and here.holds_throughout("rewrite", "kernels")
        if not (is_shown and all(each and _is_only_rounded(each, here) for each in found)):
            return None
        if moved:
            return (
                f"PyTorch's rule fails it, since {moved[0].name[:200]} {_difference(moved[0])}. "
                "Rounding decides that value, and the compile is right."
            )
        has_reference = any(each.compiled_rmse is not None for each in failing)
        if has_reference or here.rule.cosine or not here.holds_throughout("capture"):
            return None
        return (
            f"PyTorch's rule fails it, since it holds {failing[0].name[:200]} to the tolerance "
            "with no float64 reference. Its error is only rounding, and the compile is right."
        )


def _is_only_rounded(tensor: Figures, here: Evidence) -> bool:
    if tensor.compiled_rmse is None or tensor.is_outright_wrong:
        return tensor.is_decided_by_rounding
    if tensor.envelope is None:
        is_slight = here.sensitivity.steady_ratio(tensor) <= policy.RAISED_RATIO
        return is_slight or tensor.is_decided_by_rounding
    return here.excess(tensor) <= policy.MAX_ROUNDING_EXCESS


def is_proved_rounding(here: Evidence) -> bool:
    """The links explain a difference. They never excuse a NaN or a gross one."""
    failing = [each for each in here.attempt.tensors if not here.rule.check(each).passed]
    return bool(
        failing
        and here.is_finished
        and here.holds_throughout("capture", "rewrite", "kernels")
        and not (here.attempt.aliases or (here.look and here.look.error))
        and all(each.ratio is not None and each.ratio <= policy.FAR_RATIO for each in failing)
        and all(
            here.excess(each) <= policy.MAX_ROUNDING_EXCESS
            and not (each.is_outright_wrong or each.unmoved)
            for each in here.tensors
        )
    )


def _in_words(link: Link, found: Departure) -> str:
    place = found.place
    size = f"by {100 * found.error:.2g}%" if 0 < found.error < 0.995 else "entirely"
    if place.broken_declaration:
        return (
            f"The custom operator {place.operator} does not do what it declares, which makes the "
            f"compiled model wrong{_where(place)}. torch.library.opcheck says: "
            f"{place.broken_declaration.rstrip('.')}."
        )
    if found.seen:
        return f"{_WHAT[link]}: {found.seen[:500]}{_where(place)}."
    whole = f", a part of {place.part_of}," if place.part_of else ""
    what = f"{place.operator}{whole}" if place.operator else "a result"
    side = " in the backward pass" if place.in_backward else ""
    if link == "rewrite" and place.operator:
        # Its error is measured at the graph's results, and not at the operator.
        effect = f"That puts the graph's results off {size}."
        return f"{_WHAT[link]}: {what}{side} is wrong{_where(place)}. {effect}"
    return f"{_WHAT[link]}: {what}{side} is off {size}{_where(place)}."


def _where(place: Place) -> str:
    module = f", in the module {place.module}" if place.module else ""
    rank = "" if place.rank is None else f", on rank {place.rank}"
    return rank + module + (f", at {place.source}" if place.source else "")


def _difference(tensor: Figures) -> str:
    if tensor.differing:
        return f"differs from eager's, first at {_position(tensor)}"
    if tensor.misplaced:
        return "is masked in other places than eager's"
    return f"is {tensor.mismatch or 'moved by a near-tie inside the model, such as a top-k'}"


def _position(tensor: Figures) -> list[int]:
    shape, flat = tensor.shape or (), tensor.first_differing or 0
    return [
        flat // max(math.prod(shape[axis + 1 :]), 1) % max(size, 1)
        for axis, size in enumerate(shape)
    ]
