"""Our rule, from recorded numbers alone, against `torch._dynamo.utils.same`."""

import json
import logging
import math
import random
from collections import Counter

import pytest
import torch
from torch._dynamo.utils import same

from accuracy_bot.judge.rule import Rule
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.worker.copies import snapshot
from accuracy_bot.worker.runs import figures

FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
SHAPES = [
    (),
    (1,),
    (10,),
    (11,),
    (500,),
    (501,),
    (999,),
    (1000,),
    (40, 30, 1, 1),
    (30, 20, 2, 1),
    (0,),
]
TOLERANCES = [0.0, 1e-6, 0.001, 0.01, 0.019, 0.02, 0.16]


@pytest.fixture(autouse=True)
def quiet_torch(caplog):
    caplog.set_level(logging.CRITICAL, logger="torch._dynamo.utils")


def recorded(reference, eager, compiled):
    """The figures as they come back from a results file."""
    sides = [
        snapshot.take([("output", value)], torch.device("cpu"))
        for value in (reference, eager, compiled)
    ]
    table = TensorTable(figures.compare(*sides))
    return TensorTable.from_columns(json.loads(json.dumps(table.to_columns(), allow_nan=False)))


def verdicts(rule, reference, eager, compiled):
    ours = all(rule.check(each).passed for each in recorded(reference, eager, compiled))
    theirs = same(
        eager,
        compiled,
        reference,
        tol=rule.tolerance,
        equal_nan=rule.equal_nan,
        cos_similarity=rule.cosine,
        use_larger_multiplier_for_smaller_tensor=rule.small_tensor_multiplier,
        force_max_multiplier=rule.conv_folding,
        use_iou_for_bool=rule.iou,
    )
    return ours, theirs


def random_rule(rng):
    return Rule(
        tolerance=rng.choice(TOLERANCES),
        small_tensor_multiplier=rng.random() < 0.4,
        conv_folding=rng.random() < 0.15,
        equal_nan=rng.random() < 0.5,
        cosine=rng.random() < 0.15,
        iou=rng.random() < 0.5,
    )


def random_floats(rng):
    shape, dtype = rng.choice(SHAPES), rng.choice(FLOATS)
    reference = torch.randn(shape, dtype=torch.float64) * 10 ** rng.uniform(-3, 2)
    error = 10 ** rng.uniform(-4, 0)
    eager = (reference + torch.randn(shape) * error).to(dtype)
    compiled = (reference + torch.randn(shape) * error * rng.uniform(0, 13)).to(dtype)
    if rng.random() < 0.2:
        compiled = (eager + torch.randn(shape) * error / 100).to(dtype)
    if reference.numel() and rng.random() < 0.35:
        for side in (reference, eager, compiled):
            if rng.random() < 0.55:
                side.view(-1)[rng.choice([0, 0, -1])] = rng.choice(
                    [math.nan] * 2 + [math.inf, -math.inf]
                )
    return reference, eager, compiled


def test_agrees_on_floats_for_every_multiplier_and_with_nan_and_inf():
    rng, seen = random.Random(0), Counter()
    torch.manual_seed(0)
    for number in range(2500):
        rule, tensors = random_rule(rng), random_floats(rng)
        ours, theirs = verdicts(rule, *tensors)
        assert ours == theirs, (number, rule, tensors)
        (row,) = recorded(*tensors)
        assert ours or not rule.is_surely_under(row, 1.0)
        kind = rule.multiplier(row)
        if rule.cosine:
            kind = "cosine"
        elif row.eager_nans or row.compiled_nans:
            kind = "nan"
        elif row.eager_infs or row.compiled_infs:
            kind = "inf"
        seen[kind, ours] += 1
    for kind in (2, 3, 8, 10, "cosine", "nan", "inf"):
        assert min(seen[kind, True], seen[kind, False]) >= 5, seen


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.uint8, torch.int16])
def test_agrees_on_integers_and_masks(dtype):
    rng, seen = random.Random(1), set()
    torch.manual_seed(1)
    for _ in range(200):
        eager = torch.randint(0, rng.choice([1, 2, 200]), (rng.choice([3, 1000]),)).to(dtype)
        changed = torch.rand(eager.shape) < rng.choice([0, 0.002, 0.02])
        compiled = eager ^ changed.to(dtype)
        ours, theirs = verdicts(random_rule(rng), eager, eager, compiled)
        assert ours == theirs
        seen.add(ours)
    assert seen == {True, False}


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_recorded_tolerance_is_exactly_where_allclose_starts_to_hold(dtype):
    rng = random.Random(2)
    torch.manual_seed(2)
    for _ in range(150):
        eager = (torch.randn(300) * 10 ** rng.uniform(-6, 3)).to(dtype)
        compiled = (eager * (1 + torch.randn(300) * 10 ** rng.uniform(-3, -1))).to(dtype)
        if least := figures.smallest_tolerance(eager, compiled):
            assert torch.allclose(eager, compiled, least, least)
            below = least * (1 - 1e-12)
            assert not torch.allclose(eager, compiled, below, below)


@pytest.mark.parametrize(
    ("reference", "eager", "compiled", "expected"),
    [
        (1.0, 1.0, 1.0005, True),
        # The RMSE rule would pass this, but a Python float gets allclose alone.
        (1.0, 1.1, 1.0, False),
        (3, 3, 3, True),
        (3, 3, 4, False),
        ([1, {"a": 2.0}], [1, {"a": 2.0}], [1, {"a": 2.0}], True),
        ([1, 2], [1, 2], [1], False),
        (torch.ones(2).double(), torch.ones(2), torch.ones(2).half(), False),
        (torch.ones(2).double(), torch.tensor([1, math.nan]), torch.tensor([1, 1.03]), True),
        (torch.ones(2).double(), torch.tensor([1, math.nan]), torch.tensor([1, 1.2]), False),
    ],
)
def test_agrees_on_plain_values_structure_and_a_nan_in_eager_only(
    reference, eager, compiled, expected
):
    assert verdicts(Rule(0.001), reference, eager, compiled) == (expected, expected)
