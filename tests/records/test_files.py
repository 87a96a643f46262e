import pytest

from accuracy_bot.records.files import decode, encode_like

TEXT = "模型,accuracy\r\ncafé 🙂,pass\r\n"


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_text_is_read_and_written_back_byte_for_byte(mark, encoding):
    data = (mark + TEXT).encode(encoding)
    assert decode(data, "a.csv") == TEXT
    assert encode_like(data, TEXT) == data


@pytest.mark.parametrize("text", ["\0\0\0\0pass\n", "a\0pass\n"])
def test_zeros_at_the_start_do_not_make_it_another_encoding(text):
    assert decode(text.encode(), "job.log") == text
