import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from accuracy_bot.harness.config import convert
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.schema import schema_text
from accuracy_bot.records.yaml_text import parse_yaml

PUBLISHED = (Path(__file__).parents[1] / "docs" / "accuracy.schema.json").read_text("utf-8")
VALID = [
    convert(None, None, "pytorch").text,
    "models:\nprofiles:\noverrides:",
    "profiles: {plain: , fast: {dynamic: batch, inductor_options: {a.b: [1]}, tolerance: 1e-3}}",
    "overrides: [{model: m, mode: training, device: cuda, accept: OOM, reason: too large}]",
    'mention: "@accuracy[bot]"\ndrift: fail\ntarget: H100',
]
INVALID = [
    "model: [m]",
    "version: 2",
    "mention: bot",
    "models: m",
    "models: [m, m]",
    "profiles: {p: {dtype: fp16}}",
    "profiles: {p: {tolerance: -1}}",
    "profiles: {p: {tolerance: true}}",
    "profiles: {p: {runs: 0}}",
    "profiles: {p: {batch_size: 100000}}",
    "profiles: {p: {dynamic: all}}",
    "profiles: {p: {accept: OOM}}",
    "overrides: [{tolerance: 0.1}]",
    "overrides: [{model: m, accept: OOM}]",
    "overrides: [{model: m, accept: pass, reason: why}]",
]


def test_the_published_schema_is_current():
    assert schema_text() == PUBLISHED, "Run `make schema`."
    Draft202012Validator.check_schema(json.loads(PUBLISHED))


@pytest.mark.parametrize("text", VALID + INVALID)
def test_the_schema_agrees_with_the_parser(text):
    try:
        parses = bool(parse_config(text.encode(), "accuracy.yml"))
    except InputError:
        parses = False
    validates = Draft202012Validator(json.loads(PUBLISHED)).is_valid(parse_yaml(text, "").data)
    assert parses == validates == (text in VALID)
