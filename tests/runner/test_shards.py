import random

import pytest

from accuracy_bot.records.results_file import load_results
from accuracy_bot.records.settings import Limits, Settings
from accuracy_bot.runner import machine, shards
from accuracy_bot.runner.cache import Cache
from accuracy_bot.runner.machine import GIB, Device
from accuracy_bot.runner.plan import Task
from tests.builders import attempt, case, results
from tests.command import MODELS, report


@pytest.mark.parametrize("seed", range(10))
def test_8_shards_of_65_models_by_4_profiles_end_within_10_percent_of_the_ideal(seed):
    rng = random.Random(seed)
    sizes = [rng.lognormvariate(4, 0.8) for _ in range(65)]
    on_main = {
        case(f"m{model}", f"p{profile}"): size * cost * rng.uniform(0.8, 1.2)
        for model, size in enumerate(sizes)
        for profile, cost in enumerate([1, 1.3, 3, 4])
    }
    baseline = results(*(attempt(of=each, seconds=seconds) for each, seconds in on_main.items()))
    tasks = [Task(each, Settings(), Limits()) for each in on_main]
    assigned = shards.assign(shards.durations(tasks, baseline), 8)
    loads = [0.0] * 8
    for shard, seconds in zip(assigned, on_main.values(), strict=True):
        # The PR's run does not take exactly as long as main's did.
        loads[shard - 1] += seconds * rng.uniform(0.85, 1.15)
    assert max(loads) <= 1.1 * sum(loads) / 8


def test_shards_agree_on_the_plan_and_a_missing_one_is_not_measured(cli, tmp_path):
    models = [f"{MODELS}:{name}" for name in ("mlp", "conv_net", "nested")]
    for number in (1, 2):
        options = ["--backend", "eager", "--shard", f"{number}/2", "--out", f"{number}.json"]
        assert cli("run", *models, *options).returncode == 0
    alone = report(tmp_path, "1.json")
    assert alone["verdict"] == "incomplete"
    assert [each["reason"] for each in alone["cases"]] == [
        None,
        "shard 2/2 did not report it",
        None,
    ]
    both = report(tmp_path, "1.json", "2.json")
    assert (both["verdict"], [len(each["attempts"]) for each in both["cases"]]) == (
        "pass",
        [1, 1, 1],
    )


def test_workers_spread_over_the_gpus_of_one_kind_as_memory_allows():
    gpus = [Device(f"cuda:{n}", name, 24 * GIB) for n, name in enumerate(["L4", "L4", "T4"])]

    def slots(jobs=None, cpus=64, memory=512 * GIB):
        return [device.id[-1] for device in machine.slots(gpus, jobs, cpus, memory)]

    assert slots() == ["0", "1", "0", "1"]
    assert slots(cpus=2) == slots(memory=12 * GIB) == ["0", "1"]
    assert slots(jobs=3) == ["0", "1", "0"]


def test_with_no_baseline_the_case_that_took_longest_last_time_starts_first(cli, tmp_path):
    def order():
        options = ["--backend", "eager", "--jobs", "1", "--cache-dir", "cache", "--no-resume"]
        assert cli("run", f"{MODELS}:mlp", f"{MODELS}:nested", *options).returncode == 0
        return [each.case.model for each in load_results(tmp_path / "results.json").attempts]

    first = order()
    (manifest,) = tmp_path.glob("cache/kernels/*/manifest.json")
    cache = Cache(tmp_path / "cache", *manifest.parent.name.split("-")[:2], GIB)
    assert len(cache.durations) == 2
    cache.durations = {slug: float(place) for place, slug in enumerate(cache.durations)}
    cache.close()
    assert order() == first[::-1]
