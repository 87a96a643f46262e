"""Every name that the last release showed its users is still there."""

import dataclasses
from pathlib import Path

import pytest
import yaml

import accuracy_bot
from accuracy_bot.github.commands.parser import Command, parse_comment
from accuracy_bot.github.steps.dispatch import STEPS
from accuracy_bot.records.config import Config, Override, Profile
from tests.command import ROOT, commands

LINES = (Path(__file__).parent / "fa2e4e0/interface.txt").read_text().splitlines()
RELEASED = {what: set(words.split()) for what, _, words in (each.partition(":") for each in LINES)}


def test_no_command_flag_input_output_or_key_is_gone():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    today = {
        "action inputs": action["inputs"],
        "action outputs": action["outputs"],
        "action steps": STEPS,
        "config keys": Config.model_fields,
        "override keys": Override.model_fields,
        "profile keys": Profile.model_fields,
        "import accuracy_bot": [n for n in accuracy_bot.__all__ if hasattr(accuracy_bot, n)],
        "CaseReport": [each.name for each in dataclasses.fields(accuracy_bot.CaseReport)],
    }
    for path, command in commands():
        flags = [word for each in command.params for word in (*each.opts, *each.secondary_opts)]
        today[" ".join(["accuracy-bot", *path])] = [*flags, *getattr(command, "commands", ())]
    assert set(RELEASED) <= set(today)
    assert [(what, n) for what, names in RELEASED.items() for n in names - set(today[what])] == []


@pytest.mark.parametrize(
    ("words", "models"),
    [
        ("rerun accuracy dpn107 resnet18", ("dpn107", "resnet18")),
        ("rerun accuracy failed", ()),
        ("rerun accuracy", ()),
        ("diagnose accuracy dpn107", ("dpn107",)),
        ("bisect accuracy dpn107", ("dpn107",)),
        ("bump tolerance dpn107", ("dpn107",)),
        ("accept accuracy dpn107 Known, and harmless here", ("dpn107",)),
        ("help", ()),
    ],
)
def test_each_comment_command_is_understood(words, models):
    command = parse_comment(f"@bot {words}", "@bot")
    assert isinstance(command, Command)
    assert (command.verb, command.models) == (words.split()[0], models)
