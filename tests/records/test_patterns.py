"""The path patterns of `when`."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.records.config import When, parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.patterns import check_pattern, matches

NAMES = st.text("ab.+(\n", min_size=1, max_size=3).filter(lambda name: name.strip("."))
PATHS = st.lists(NAMES, min_size=1, max_size=4)
PARTS = st.lists(st.sampled_from(["**", "*", "a*", "*.b", "a", "b", "[ab]", "a+"]), max_size=3)


@pytest.mark.parametrize(
    ("patterns", "inside", "outside"),
    [
        (["*.md"], "README.md", "docs/a.md"),
        (["**.md"], "docs/deep/a.md", "docs/amd"),
        (["**/*.md"], "README.md", "a.md/b.py"),
        (["docs/*"], "docs/a.md", "docs/deep/a.md"),
        (["docs/**"], "docs/deep/a.md", "src/docs/a.md"),
        (["docs"], "docs/deep/a.md", "docs2/a.md"),
        (["*/c++/"], "src/c++/deep/a.h", "src/c/a.h"),
        (["**/*.[ch]"], "src/a.h", "src/a.o"),
        (["src/**", "!src/tests/**", "src/tests/models.py"], "src/tests/models.py", "src/tests/a"),
    ],
)
def test_what_a_pattern_means(patterns, inside, outside):
    assert (matches(patterns, inside), matches(patterns, outside)) == (True, False)


def folder_by_folder(parts, names):
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return any(folder_by_folder(parts[1:], names[n:]) for n in range(len(names)))
    return fnmatchcase(names[0], parts[0]) and folder_by_folder(parts[1:], names[1:])


@given(PARTS, st.sampled_from(["*", "a*", "*.b"]), PATHS)
def test_patterns_agree_with_fnmatch_on_each_folder(parts, last, names):
    pattern = check_pattern("/".join([*parts, last]))
    assert matches([pattern], "/".join(names)) == folder_by_folder([*parts, last], names)


@given(PATHS)
def test_a_file_is_covered_until_it_or_a_folder_of_it_is_ignored(names):
    path = "/".join(names)
    assert When().covers(path)
    assert When(paths=[path]).covers(path)
    assert not When(paths=[path], paths_ignore=[names[0]]).covers(path)
    assert When(paths_ignore=[names[0], f"!{path}"]).covers(path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{paths: [/src]}", r"line 2, when.paths\[0\]: start from the repository's root"),
        ("{paths: ['*.{c,h}']}", "{ is not supported"),
        ("{paths_ignore: ['*.jsx?']}", r"\? is not supported"),
        ("{paths: ['[z-a]']}", "runs backwards"),
        ("{paths: ['!docs/**']}", "only takes back an earlier pattern"),
        ("{paths: src}", "expected a list"),
        ("{paths-ignore: [docs]}", "Did you mean 'paths_ignore'"),
        ("false", "expected `key: value` pairs"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(InputError, match=words):
        parse_config(f"models: [a]\nwhen: {text}\n".encode(), "accuracy.yml")


def test_an_empty_section_measures_everything():
    assert parse_config(b"when:\n", "accuracy.yml").when == When()
