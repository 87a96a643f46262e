"""The config's JSON Schema, for editors. `make schema` writes it to docs/."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from accuracy_bot.records.config import Config
from accuracy_bot.records.files import write_atomically


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    """Pydantic's schema, with the rules that the config checks in code where a schema can."""
    schema = Config.model_json_schema(schema_generator=_ForEditors)
    sections, kinds = schema["properties"], schema["$defs"]
    # A key with nothing after it is null in YAML.
    for name in ("models", "profiles", "overrides"):
        sections[name]["type"] = [sections[name]["type"], "null"]
    kinds["Profile"]["type"] = kinds["When"]["type"] = ["object", "null"]
    sections["models"]["uniqueItems"] = True
    kinds["Profile"]["properties"]["accept"] = {
        "type": "null",
        "description": "A failure is accepted per model: use an override, with a reason.",
    }
    kinds["Override"] |= {
        "if": {"required": ["accept"], "properties": {"accept": {"type": "string"}}},
        "then": {
            "required": ["reason"],
            "properties": {"reason": {"type": "string", "minLength": 1}},
        },
    }
    # An override has no defaults: what it leaves out comes from the profile.
    for field in kinds["Override"]["properties"].values():
        field.pop("default", None)
    del kinds["Profile"]["properties"]["tolerance"]["default"]
    return {"$schema": _ForEditors.schema_dialect, **schema, "title": "accuracy-bot config"}


def schema_text() -> str:
    return json.dumps(config_schema(), indent=2, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    write_atomically(Path(sys.argv[1]), schema_text())
