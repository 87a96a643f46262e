"""A made-up token, which a model repeats in every way that it can."""

from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.results_file import load_results

TOKEN = "hf_madeUp0Qx7Lw2Zr9Tb4Nk6Vd1Ys8"
MODEL = """
import os, subprocess, time, torch

def talk():
    token = os.environ["HF_TOKEN"]
    print("stdout has", token, "and parallelism is", os.environ["TOKENIZERS_PARALLELISM"])
    subprocess.run("echo a child has $HF_TOKEN >&2", shell=True)
    for character in f"slowly {token}":
        os.write(2, character.encode())
        time.sleep(0.002)
    return token

def raises():
    token = talk()
    raise OSError(f"401 for {token} at https://me:madeUpWord@hub.invalid".ljust(3990) + token)

def dies():
    talk()
    os._exit(3)

def refuses(graph, inputs):
    raise ValueError(f"no licence for {talk()}")

def compiles():
    return torch.compile(torch.nn.Linear(2, 2), backend=refuses), torch.ones(2)
"""


def test_a_token_is_in_nothing_that_is_written(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    (tmp_path / "m.py").write_text(MODEL)
    done = [
        cli("run", "m.py:raises", "m.py:dies", "m.py:compiles", "--backend", "eager"),
        cli("diagnose", "m.py:compiles", "--backend", "eager", "--out", "diagnosis.json"),
        cli("report", "results.json", "diagnosis.json"),
        cli("report", "results.json", "--format", "json"),
        cli("history", "results.json", "--html", "history.html"),
    ]
    attempts = load_results(tmp_path / "results.json").attempts
    files = [each for each in tmp_path.rglob("*.*") if each.suffix not in (".logs", ".pyc")]
    files.remove(tmp_path / "m.py")
    assert {".json", ".log", ".py", ".html"} <= {each.suffix for each in files}
    written = [each.read_text() for each in files]
    written += [each.stdout + each.stderr for each in done]
    written += [repr(summarise(each)) for each in attempts]
    for text in written:
        assert not any(part in text for part in (TOKEN[:9], TOKEN[-9:], "madeUpWord"))
    assert "401 for *** at https://***@hub.invalid" in done[3].stdout
    assert len(attempts) == 3
    for attempt in attempts:
        log = (tmp_path / attempt.log).read_text()
        assert "stdout has *** and parallelism is false\na child has ***\nslowly ***" in log
