"""Every secret here is made up."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.wire.events import Raised
from accuracy_bot.wire.masking import HELD_BACK, MAX_LINE, Secrets

TOKEN = "hf_madeUp0Qx7Lw2Zr9Tb4Nk6Vd1Ys8"
PASSWORD = "p@ss w\\ord!"
SECRETS = Secrets(
    {
        "HF_TOKEN": TOKEN,
        "PGPASSWORD": PASSWORD,
        "DEPLOY_KEY": "first-Line-0f-it\nsecond-Line-0f-it\n",
        "PIP_INDEX_URL": "https://builder:m4de%21up@index.invalid/simple",
    }
)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"401 for {TOKEN}.", "401 for ***."),
        (f"{TOKEN[:14]}... and ...{TOKEN[-14:]}", "***... and ...***"),
        (f"{PASSWORD!r} {quote(PASSWORD)}", "'***' ***"),
        ("a second-Line-0f-it", "a ***"),
        ("builder gave m4de!up", "builder gave ***"),
        ("https://me:a/b@host.invalid", "https://***@host.invalid"),
        ("https://me:un@known@host.invalid/a@b", "https://***@host.invalid/a@b"),
        ("/x?a=1&X-Amz-Signature=f00&b=2", "/x?a=1&X-Amz-Signature=***&b=2"),
        ("{'Authorization': 'Bearer unknown'}", "{'Authorization': 'Bearer ***'}"),
    ],
)
def test_what_is_masked(text, masked):
    assert SECRETS.mask(text) == masked


def test_harmless_variables_change_nothing():
    harmless = {
        "TOKENIZERS_PARALLELISM": "false",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "USE_AUTH_TOKEN": "False",
        "TOKENIZER": "bert-base-uncased",
        "MAX_TOKENS": "10000000",
        "PAD_TOKEN_ID": "128001",
        "HF_TOKEN_PATH": "/usr/share/huggingface/token",
        "SORT_KEY": "output",
        "GIT_AUTHOR_NAME": "somebody else",
        "PWD": "a/working/folder",
        "EMPTY_SECRET": "",
    }
    text = " ".join([*harmless.values(), "https://host.invalid:80/a@b?page=2"])
    assert Secrets(harmless).mask(text) == text


def test_a_secret_that_is_one_of_our_words_leaves_a_message_readable():
    masked = Secrets({"PASSWORD": "compiled"}).mask_message(
        Raised("compiled_run", "compiled", True)
    )
    assert masked == Raised("compiled_run", "***", True)


@given(st.lists(st.integers(0, 120)))
def test_no_split_between_reads_shows_a_secret(cuts):
    text = f"a {TOKEN}\nb {PASSWORD} https://me:word@host.invalid {TOKEN}"
    edges = [0, *sorted(cuts), None]
    chunks = map(text.__getitem__, map(slice, edges, edges[1:]))
    assert "".join(SECRETS.mask_stream(chunks)) == "a ***\nb *** https://***@host.invalid ***"


@pytest.mark.parametrize("inside", [1, 5, 15, len(TOKEN) - 1])
def test_an_endless_line_is_written_and_not_cut_inside_a_secret(inside):
    before, after = "." * MAX_LINE, "." * (HELD_BACK - inside)
    first, *rest = SECRETS.mask_stream([before + TOKEN + after])
    assert (first, "".join(rest)) == (before, "***" + after)
