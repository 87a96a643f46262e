"""`import accuracy_bot`, with real workers."""

import functools
import importlib
import os
import re
import subprocess
import sys
import threading

import pytest

import accuracy_bot
from accuracy_bot.records.results_file import load_results
from tests.command import ROOT

FACTORY = """\
import torch

from .sizes import WIDTH


def net():
    return torch.nn.Linear(WIDTH, WIDTH), torch.randn(2, WIDTH)
"""
SETUP = """\
import torch

torch._dynamo.register_backend(lambda g, _: lambda *x: [t * 2 for t in g(*x)], "doubles")
"""


@pytest.mark.slow
def test_the_docs_example_passes_in_pytest_and_fails_readably_with_a_fault(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/owners.md").read_text(), re.S)[1]
    faulty = """
def test_with_a_fault():
    options = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}
    accuracy_bot.check(classifier, device="cpu", inductor_options=options).raise_for_verdict()
"""
    (tmp_path / "test_model.py").write_text(example + faulty)
    env = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "1 failed, 1 passed" in done.stdout, done.stdout
    assert re.search(r"^E .*`test_model.py:classifier`.* fail_accuracy", done.stdout, re.M)
    assert "The first call that fails is call 1" in done.stdout
    assert "bot/accuracy_bot/api.py" not in done.stdout
    # Only the failure's logs are kept.
    assert len(list(tmp_path.glob("accuracy-bot-check-*"))) == 1


@pytest.mark.torch
def test_a_factory_in_a_package_is_judged_against_an_earlier_report(tmp_path, monkeypatch):
    package = tmp_path / "source/shipped"
    package.mkdir(parents=True)
    for name, text in {"__init__": "", "sizes": "WIDTH = 4", "nets": FACTORY}.items():
        (package / f"{name}.py").write_text(text)
    (tmp_path / "mine.py").write_text(SETUP)
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.chdir(tmp_path)
    main = accuracy_bot.check(
        importlib.import_module("shipped.nets").net, backend="eager", out="pr.json"
    )
    main.raise_for_verdict()
    assert [(each.model, each.status) for each in main.cases] == [("shipped.nets:net", "pass")]
    options = {"backend": "doubles", "setup": tmp_path / "mine.py", "out": "pr.json"}
    here = accuracy_bot.check("shipped.nets:net", main, **options)
    assert (here.verdict, here.cases[0].tensor) == ("fail", "output")
    with pytest.raises(AssertionError, match="1 new failure"):
        here.raise_for_verdict()
    kept = load_results(tmp_path / "pr.json").by_case().values()
    assert [{each.status for each in attempts} for attempts in kept] == [
        {"pass"},
        {"fail_accuracy"},
    ]
    assert all((tmp_path / each.log).is_file() for attempts in kept for each in attempts)


@pytest.mark.torch
def test_a_module_a_lambda_and_a_partial_need_no_file(tmp_path):
    torch = importlib.import_module("torch")
    (tmp_path / "mine.py").write_text(SETUP)
    options = {"setup": tmp_path / "mine.py", "backend": "doubles", "out": tmp_path / "out.json"}

    class Local(torch.nn.Linear):
        pass

    def factory(width):
        return lambda x: x.sin(), torch.randn(width)

    reports = [
        accuracy_bot.check(Local(4, 4), inputs=torch.randn(2, 4), **options | {"backend": "eager"}),
        accuracy_bot.check(functools.partial(factory, 4), **options),
    ]
    assert [each.verdict for each in reports] == ["pass", "fail"]
    (compiled := Local(4, 4)).compile()
    with pytest.raises(accuracy_bot.InputError, match="inside a factory"):
        accuracy_bot.check(torch.nn.Sequential(compiled), inputs=torch.randn(2, 4))
    names = [case.model.partition(".")[2] for case in load_results(options["out"]).by_case()]
    assert [each.rpartition("need_no_file:")[2] for each in names] == ["Local", "partial"]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (object(), {}, "a module or function with `inputs=`"),
        (abs, {"inputs": threading.Lock()}, "cannot send this to a worker"),
        (abs, {"baseline": (1, 2)}, "second argument is a baseline"),
        ("resnet18", {"dtpye": "bfloat16"}, "Did you mean 'dtype'"),
        ("resnet18", {"dtype": "half"}, "dtype"),
        ("resnet18", {"timeout": "long"}, "timeout"),
        ("resnet18", {"baseline": "none.json"}, "none.json"),
        ("no_such.module:net", {}, "there is no module 'no_such'"),
    ],
)
@pytest.mark.torch
def test_a_wrong_argument_is_explained(model, options, words):
    with pytest.raises(accuracy_bot.InputError, match=words):
        accuracy_bot.check(model, **options)
