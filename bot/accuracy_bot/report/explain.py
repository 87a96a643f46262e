"""What is wrong with one case, in a sentence for someone who does not know our terms."""

from itertools import groupby, pairwise
from operator import itemgetter

from accuracy_bot.judge.result import CaseResult
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.report.escape import Markdown, code, fill, joined, one_line, text

MAX_ERROR_CHARACTERS = 1500
_MAX_SENTENCE = 2000
_PLACED = {"bug": "The bug is {}.", "rounding": "The difference starts {}."}


def problem(result: CaseResult, *, shows_ratio: bool) -> Markdown:
    """With `shows_ratio` the table gives the size of the error, so this gives no second one."""
    finding, diagnosis = result.finding, result.diagnosis
    attempt = result.outcome.shown.attempt if result.outcome else None
    if finding:
        said = _with_code(finding.without_size if shows_ratio else finding.message, diagnosis)
    elif attempt and attempt.error:
        said = fill("{}.", code(attempt.error.strip().partition("\n")[0].rstrip(".")))
    elif diagnosis and diagnosis.cause == "bug" and not _place(diagnosis):
        said = text("The diagnosis shows a bug in the compile, but not where.")
    else:
        said = text("")
    return said if finding and finding.is_seen_inside else joined([said, _place(diagnosis)], " ")


def both_ends(error: str) -> str:
    """The start says what failed, and the end often says why."""
    if len(error) <= MAX_ERROR_CHARACTERS:
        return error
    half = MAX_ERROR_CHARACTERS // 2
    return f"{error[:half]}\n…\n{error[-half:]}"


def _place(diagnosis: Diagnosis | None) -> Markdown:
    if diagnosis is None or diagnosis.cause not in _PLACED:
        return text("")
    parts = {
        "in {}": diagnosis.operator,
        "in the module {}": diagnosis.module,
        "at {}": diagnosis.source,
    }
    place = joined((fill(words, code(name)) for words, name in parts.items() if name), ", ")
    return fill(_PLACED[diagnosis.cause], place) if place else place


def _with_code(sentence: str, diagnosis: Diagnosis | None) -> Markdown:
    """The operator, the module and the source line stand out, and can be copied."""
    names = {diagnosis.operator, diagnosis.part_of, diagnosis.source} if diagnosis else set()
    parts = []
    words = one_line(sentence, _MAX_SENTENCE).split()
    # A module's name can be any word, so it is known by what it follows.
    modules = {
        n + 2
        for n, pair in enumerate(pairwise(words))
        if diagnosis and diagnosis.module and pair == ("the", "module")
    }
    is_code = [n in modules or word.rstrip(",.") in names for n, word in enumerate(words)]
    for is_name, marked in groupby(zip(words, is_code, strict=True), itemgetter(1)):
        run = [word for word, _ in marked]
        if not is_name:
            parts.append(text(" ".join(run)))
            continue
        for word in run:
            name = word.rstrip(",.")
            parts.append(fill("{}{}", code(name), word[len(name) :]))
    return joined(parts, " ")
