"""A made-up token, from a model's error to everything that GitHub keeps."""

import gzip
import os
import sys
from pathlib import Path

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results_file import load_results
from tests.builders import attempt, results

TOKEN = "hf_madeUp0Qx7Lw2Zr9Tb4Nk6Vd1Ys8"
MODEL = """
import os, torch

def refuses(graph, inputs):
    print("printed", os.environ["HF_TOKEN"])
    raise ValueError("401 for " + os.environ["HF_TOKEN"])

def f():
    return torch.compile(torch.nn.Linear(2, 2), backend=refuses), torch.ones(2)
"""


def git_objects(hub):
    listed = hub.git("cat-file", "--batch-all-objects", "--batch-check").splitlines()
    for name, kind, _ in map(str.split, listed):
        content = hub.git("cat-file", kind, name, raw=True)
        yield gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


@pytest.mark.torch
def test_a_token_reaches_nothing_on_github(stage, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.py").write_text(MODEL)
    hub.push("main", {CONFIG_PATH: "models: [m.py:f]\n"})
    number = stage.open_pull()
    run = hub.start_run("accuracy.yml", "pull_request", number)
    event = {"pull_request": hub.pull(number)}
    Path("c.yml").write_text("models: [m.py:f]\n")
    inputs = {
        "plan": stage.step("plan", run, "plan", event)["plan"],
        "python": sys.executable,
        "arguments": f"--config c.yml --backend eager --device cpu --cache-dir {tmp_path}/cache",
    }
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_TOKEN": TOKEN}
    outputs = stage.step("measure", run, "measure", event, variables, **inputs)
    folder = Path(outputs["folder"])
    uploaded = [path.read_text() for path in folder.rglob("*") if path.is_file()]
    stage.upload_folder(run, outputs)
    (failed,) = load_results(folder / "results.json").attempts

    stage.record(results(attempt(of=failed.case), scope="suite"))
    stage.report(stage.end(run))
    summaries = [stage.summary]
    hub.push("main")
    stage.record(results(failed.model_copy(update={"commit": None}), scope="suite"))
    summaries.append(stage.summary)

    state, comment = stage.seen(number)
    stored = [each.decode(errors="replace") for each in git_objects(hub)]
    assert state == "failure"
    assert any("`m.py:f`" in (issue["body"] or "") for issue in hub.issues.values())
    assert "printed ***" in "".join(uploaded)
    for texts in ([comment], summaries, stored, uploaded):
        assert "401 for ***" in "".join(texts)
    sent = repr([hub.comments, hub.statuses, hub.issues, hub.exchanges])
    everything = "".join([sent, *summaries, *stored, *uploaded])
    assert not any(part in everything for part in (TOKEN[3:12], TOKEN[-9:]))
