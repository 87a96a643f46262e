"""GitHub's OpenAPI description: slices it, completes answers from it, and checks traffic by it."""

import json
import re
import sys
import tarfile
from functools import cache

from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest, MockResponse

from accuracy_bot.records.files import write_atomically
from tests import needs
from tests.github.fake.routes import ROUTES

_PATH = needs.TOOLS / "openapi.json"
_FORMATS = {"date-time": "2020-01-01T00:00:00Z", "uri": "http://127.0.0.1/", "email": "a@invalid"}
_BLANKS = {"integer": 1, "number": 1, "boolean": False, "array": []}
_checked = set()


def slice_description(package):
    with tarfile.open(package) as archive:
        name = "package/generated/api.github.com.json"
        whole = json.load(archive.extractfile(next(each for each in archive if each.name == name)))
    paths, components = {}, {}
    for verb, path in ROUTES:
        paths.setdefault(path, {})[verb.lower()] = whole["paths"][path][verb.lower()]
    # This one's discriminator needs an object, though a folder's listing is an array.
    contents = paths["/repos/{owner}/{repo}/contents/{path}"]["get"]["responses"]["200"]
    del contents["content"]["application/json"]["schema"]["discriminator"]
    pending = [paths]
    while pending:
        for kind, key in re.findall(r'"#/components/(\w+)/([^"]+)"', json.dumps(pending.pop())):
            if key not in components.setdefault(kind, {}):
                components[kind][key] = whole["components"][kind][key]
                pending.append(components[kind][key])
    kept = {key: whole[key] for key in ("openapi", "info", "servers")}
    sliced = kept | {"paths": paths, "components": components}
    write_atomically(_PATH, json.dumps(sliced))


def is_available():
    """The fake also serves without the description, except where no tool may be missing."""
    if needs.is_required():
        needs.openapi_description()
    return _PATH.is_file()


@cache
def _description():
    return json.loads(needs.openapi_description().read_text())


@cache
def _validator():
    return OpenAPI.from_dict(_description(), Config(spec_validator_cls=None))


def _resolve(node):
    while "$ref" in node:
        kind, key = node["$ref"].split("/")[2:]
        node = _description()["components"][kind][key]
    return node


def complete_answer(verb, path, status, value):
    """Add the fields that GitHub always sends. One that it never sends is an error."""
    response = _resolve(_description()["paths"][path][verb.lower()]["responses"][str(status)])
    return _complete(response["content"]["application/json"]["schema"], value)


def _complete(schema, value=...):
    schema = _resolve(schema)
    if value is None or (value is ... and schema.get("nullable") and "type" in schema):
        return None
    if "allOf" in schema:
        return _complete(schema["allOf"][0], value)
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return _complete(next(c for c in map(_resolve, choices) if _fits(c, value)), value)
    if isinstance(value, list):
        return [_complete(schema["items"], item) for item in value]
    if isinstance(value, dict) or (value is ... and schema.get("type") == "object"):
        given, properties = {} if value is ... else value, schema.get("properties", {})
        # A label's schema requires a field that it does not describe.
        properties = {key: {} for key in schema.get("required", [])} | properties
        keys = dict.fromkeys([*schema.get("required", []), *given])
        return {key: _complete(properties[key], given.get(key, ...)) for key in keys}
    if value is not ...:
        return value
    if "enum" in schema:
        return schema["enum"][0]
    text = _FORMATS.get(schema.get("format"), "x" * schema.get("minLength", 1))
    return _BLANKS.get(schema.get("type"), text)


def _fits(schema, value):
    if isinstance(value, dict):
        return set(value) <= set(schema.get("properties", {}))
    return (schema.get("type") == "array") == isinstance(value, list)


def check_exchange(verb, path, arguments, query, sent, status, answer):
    """Raises unless the request, and the answer if it is a success, are as GitHub describes."""
    operation = _description()["paths"][path][verb.lower()]
    declared = {_resolve(each)["name"] for each in operation.get("parameters", [])}
    assert set(query) <= declared, f"{verb} {path} takes no {set(query) - declared}"
    if sent:
        body = _resolve(operation["requestBody"]["content"]["application/json"]["schema"])
        assert set(json.loads(sent)) <= set(body["properties"]), f"{verb} {path}: {sent}"
    request = MockRequest(
        "https://api.github.com",
        verb,
        path,
        path_pattern=path,
        view_args=arguments,
        args=query,
        data=sent or None,
    )
    if _is_new(verb, path, arguments, query, sent):
        _validator().validate_request(request)
    if status < 300 and _is_new(verb, path, answer):
        _validator().validate_response(request, MockResponse(answer, status_code=status))


def _is_new(*parts):
    # Validation is slow, and many exchanges differ only in their SHAs, ids and dates.
    shape = re.sub(r"[0-9a-f]{40}|\d{4}-\d\d-\d\dT[\d:]{8}|\b\d{4,5}\b", "#", repr(parts))
    is_new = shape not in _checked
    _checked.add(shape)
    return is_new


if __name__ == "__main__":
    slice_description(sys.argv[1])
