"""The options that `run` and `diagnose` share, and their translation into a request."""

import functools
import inspect
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from accuracy_bot.records.config import CONFIG_PATH, Config, Profile, device_name, load_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import check_not_stdout
from accuracy_bot.records.results_file import load_results
from accuracy_bot.records.validation import validate
from accuracy_bot.records.yaml_text import parse_assignment
from accuracy_bot.runner.checkout import find_config
from accuracy_bot.runner.request import (
    DEFAULT_CACHE_GIB,
    DEFAULT_TIMEOUT,
    MAIN_SCOPE,
    Request,
    default_cache_dir,
)

MAX_SHARDS = 256
PYTHON_HELP = "The Python whose torch is under test."
DEVICE_HELP = "cpu, cuda, xpu, or one such as cuda:1. Default: the config's, or the best."
Text = str | None
Texts = list[str] | None


def _option(panel: str, metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


what = functools.partial(_option, "What to measure")
where = functools.partial(_option, "Where to measure")


def make_request(
    config: Annotated[Path | None, what("FILE", f"Default: {CONFIG_PATH}, if it exists.")] = None,
    profile: Annotated[Texts, what("NAME", "Only this profile. Can be repeated.")] = None,
    mode: Annotated[Text, what("MODE", "inference (default) or training.", "--mode")] = None,
    dtype: Annotated[
        Text,
        what("DTYPE", "float32 (default), bfloat16, float16, amp_bf16 or amp_fp16.", "--dtype"),
    ] = None,
    backend: Annotated[Text, what("NAME", "A torch.compile backend. Default: inductor.")] = None,
    weights: Annotated[Text, what("KIND", "pretrained (default), or seeded: no download.")] = None,
    seed: Annotated[int | None, what("N", "Default: 1337.")] = None,
    setup: Annotated[Text, what("FILE", "Python that runs before each model is built.")] = None,
    inductor_option: Annotated[Texts, what("KEY=VALUE", "Sets torch._inductor.config.")] = None,
    assignments: Annotated[
        Texts, what("KEY=VALUE", "Any profile key, such as freezing=true or runs=3.", "--set")
    ] = None,
    baseline: Annotated[
        Path | None, what("FILE", "Main's results: confirms new failures, balances shards.")
    ] = None,
    python: Annotated[Text, where("PATH", PYTHON_HELP)] = None,
    device: Annotated[Text, where("NAME", DEVICE_HELP)] = None,
    target: Annotated[Text, where("LABEL", "The kind of runner. Default: device name.")] = None,
    commit: Annotated[Text, where("SHA", "The commit to record. Default: git's HEAD.")] = None,
    shard: Annotated[Text, where("I/N", "Measure part I of N, counting from 1.")] = None,
    jobs: Annotated[
        int | None, where("N", "Cases at once. Default: as cores and memory allow.", min=1, max=512)
    ] = None,
    timeout: Annotated[
        float, where("SECONDS", "The limit for each case.", min=0.1, max=1e6)
    ] = DEFAULT_TIMEOUT,
    cache_dir: Annotated[Path | None, where("DIR", "Default: ~/.cache/accuracy-bot.")] = None,
    cache_scope: Annotated[
        str, where("NAME", "Whose cache to write. Give each PR its own.")
    ] = MAIN_SCOPE,
    cache_size: Annotated[
        float, where("GIB", "The most that the cache keeps.", min=0, max=1e6)
    ] = DEFAULT_CACHE_GIB,
) -> Request:
    values = dict(parse_assignment(text, "--set") for text in assignments or ())
    flags = {"mode": mode, "dtype": dtype, "backend": backend, "weights": weights}
    flags |= {"setup": setup, "seed": None if seed is None else str(seed)}
    values |= {name: value for name, value in flags.items() if value is not None}
    if inductor_option:
        pairs = (parse_assignment(text, "--inductor-option") for text in inductor_option)
        values["inductor_options"] = dict(pairs)
    config = config or find_config()
    check_not_stdout("--cache-dir", cache_dir)
    _require("--cache-scope", cache_scope, r"[\w.-]{1,100}", "letters, digits and dashes")
    _require("--target", target, r".{1,500}", "a short label")
    _require("--commit", commit, r"\S{1,500}", "a commit's SHA")
    _require("--timeout", str(timeout), r"[\d.]+", "a number of seconds")
    _require("--cache-size", str(cache_size), r"[\d.e-]+", "a number of GiB")
    return Request(
        profiles=profile or (),
        config=load_config(config) if config else Config(),
        config_path=config,
        forced=validate(Profile, values, "command line"),
        baseline=load_results(baseline) if baseline else None,
        baseline_path=baseline,
        python=python or sys.executable,
        device=parse_device(device) if device else None,
        target=target,
        commit=commit,
        shard=_shard(shard) if shard else None,
        jobs=jobs,
        timeout=timeout,
        cache_dir=cache_dir or default_cache_dir(),
        cache_scope=cache_scope,
        cache_gib=cache_size,
    )


def stop_on_sigterm() -> None:
    """A cancelled CI job or a closed terminal should clean up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under nohup it is ignored, and must stay so.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def takes_request(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all of `make_request`'s options, in place of its first parameter."""
    shared = inspect.signature(make_request).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        request = make_request(**{name: arguments.pop(name) for name in shared})
        stop_on_sigterm()
        command(request, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _require(flag: str, value: str | None, pattern: str, expected: str) -> None:
    if value is not None and not re.fullmatch(pattern, value):
        raise InputError(f"{flag} {value[:100]!r}: give {expected}.")


def parse_device(typed: str) -> str:
    try:
        return device_name(typed)
    except ValueError as error:
        raise InputError(f"--device {typed[:100]}: {error}") from None


def _shard(typed: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", typed.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
        raise InputError(
            f"--shard {typed}: write I/N, with I from 1 to N and N up to {MAX_SHARDS}."
        )
    return int(found[1]), int(found[2])
