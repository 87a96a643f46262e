"""A made-up token, in each piece of free text that an import keeps."""

import pytest

from accuracy_bot.records.results_file import serialise

TOKEN = "hf_madeUp0Qx7Lw2Zr9Tb4Nk6Vd1Ys8"
RUN = "cuda train m\n{}\nfail_accuracy\n"
CRASH = "cuda train m\nOSError: {}\nfail_to_run\n"
COMMAND = "python timm_models.py --accuracy {}\n" + RUN.format("")
FILES = {
    "flag": COMMAND.format(f"--hub {TOKEN}") + COMMAND.format(""),
    "heading": "".join(f"# float16 training {word}\n{RUN.format('')}" for word in (TOKEN, "b")),
    "column": f"name,accuracy,error\nm,fail_to_run,401 for {TOKEN}\nm,pass,\n",
    "dtype": f"name,accuracy,dtype\nm,pass,{TOKEN}\n",
    "tag": f"dev,name,batch_size,tag,accuracy\ncuda,m,8,{TOKEN},pass\n",
    "tensor": RUN.format(f"Accuracy failed for key name {TOKEN}"),
    "token at the cut": CRASH.format("x" * 480 + TOKEN),
    "URL at the cut": CRASH.format("x" * 465 + " https://me:madeUpWordOfSomeLength@hub.invalid"),
    "token from a file": CRASH.format("hf_madeUp" + "Ab" * 14),
}


@pytest.mark.parametrize("place", FILES)
def test_a_token_is_not_imported(imported, monkeypatch, place):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    name = "a.csv" if "name," in FILES[place] else "a.log"
    written = "".join(serialise(imported({name: FILES[place]})))
    assert ("madeup" in written.lower(), "***" in written) == (False, True)


def test_a_key_that_is_no_secret_leaves_names_and_labels_alone(imported, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "hf_distil_whisper-timm_float16_training")
    text = "name,category,accuracy\nhf_distil_whisper,timm_float16_training,pass\n"
    (attempt,) = imported({"a.csv": text}).attempts
    assert attempt.case.label == "hf_distil_whisper (training-float16)"
