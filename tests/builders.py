"""Small records for tests that need no torch."""

from accuracy_bot.judge.status import assess
from accuracy_bot.records.results import Attempt, CloseLook, Planned, Results
from accuracy_bot.records.settings import Case, Limits, Settings
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.wire.figures import Figures, role_of


def case(model="dpn107", profile="infer", **fields):
    defaults = {"target": "H100", "device": "cuda", "mode": "inference", "dtype": "float32"}
    return Case(model=model, profile=profile, **defaults | fields)


def tensor(compiled=0.001, eager=0.001, name="output", **fields):
    """Figures that allclose does not rescue, so the RMSE rule decides."""
    defaults = {
        "dtype": "float32",
        "shape": (8, 1000),
        "reference_rms": 10.0,
        "close_at": 5.0,
        "zeros_close_at": 30.0,
        "role": role_of(name, ()),
    }
    return Figures(name, compiled_rmse=compiled, eager_rmse=eager, **defaults | fields)


def attempt(*tensors, of=None, limits=None, **fields):
    """A measured attempt, with the status that its tensors earn."""
    of = of or case()
    defaults = {
        "status": "pass",
        "settings": Settings(mode=of.mode or "inference", dtype=of.dtype or "float32"),
        "environment": {"torch": "2.14.1"},
        "weights_hash": "w",
        "inputs_hash": "i",
        "complete": True,
    }
    table = TensorTable(tensors or [tensor()])
    made = Attempt(case=of, limits=limits or Limits(), tensors=table, **defaults | fields)
    return made.model_copy(update={"status": assess(made).status})


def passing(model="dpn107", **fields):
    return attempt(of=case(model), **fields)


def rounding(model="dpn107", **fields):
    """Fails by a little: the suggestion is a tolerance of 0.005."""
    return attempt(tensor(0.0024), of=case(model), **fields)


def broken(model="dpn107", **fields):
    """Fails by far too much for a suggestion."""
    return attempt(tensor(0.9), of=case(model), **fields)


def looked_at(*close, tensors=None, look=None, **fields):
    """An attempt with a close look at `close`, whose judged call is also PyTorch's."""
    close = [each if each.call else each._replace(call="judged") for each in close]
    judged = [each._replace(call=None, envelope=None) for each in close if each.call == "judged"]
    close_look = CloseLook(tensors=TensorTable(close), **look or {})
    return attempt(*tensors or judged or [steady(1)], close_look=close_look, **fields)


def steady(ratio, envelope=2, **fields):
    """Far inside the tolerance, at `ratio` times eager's error on every input."""
    figures = {"least_ratio": ratio, "envelope": envelope * 1e-6, "close_at": 1e-4} | fields
    return tensor(ratio * 1e-6, 1e-6, **figures)


def flawed(model="dpn107", ratio=500, **fields):
    """Passes PyTorch's rule, and has a finding."""
    return looked_at(steady(ratio), of=case(model), **fields)


def sound(model="dpn107", **fields):
    """Passes a close look."""
    return looked_at(steady(1), of=case(model), **fields)


def crashed(model="dpn107", status="fail_to_run", error="RuntimeError: boom", **fields):
    defaults = {"settings": Settings(), "limits": Limits()}
    return Attempt(case=case(model), status=status, error=error, **defaults | fields)


def results(*attempts, missing=(), **fields):
    cases = dict.fromkeys([*(each.case for each in attempts), *missing])
    return Results(plan=[Planned(case=each) for each in cases], attempts=list(attempts), **fields)
