"""GitHub's own OpenAPI description, cut down to the paths that the fake serves."""

import functools
import json

from openapi_schema_validator import OAS30Validator

from tests.support.servers import installed

_FILE = "npm/node_modules/@octokit/openapi/generated/api.github.com.json"
# Any path can answer these, and the description lists them for few.
_ANYWHERE = (401, 403, 404, 422, 429)


@functools.cache
def description(paths):
    return Description(json.loads(installed(_FILE).read_bytes()), paths)


class Description:
    def __init__(self, whole, paths):
        components = whole["components"]
        # Its prose about uploads names this state, and its schema forgets to.
        components["schemas"]["release-asset"]["properties"]["state"]["enum"].append("starter")
        # Its choice of two kinds of user is by references, which inlining would break.
        user = whole["paths"]["/user"]["get"]["responses"]["200"]["content"]["application/json"]
        user["schema"] = {"$ref": "#/components/schemas/private-user"}

        def inlined(node):
            if isinstance(node, list):
                return [inlined(item) for item in node]
            if not isinstance(node, dict):
                return node
            if "$ref" in node:
                _, _, kind, name = node["$ref"].split("/")
                return inlined(components[kind][name])
            return {key: inlined(value) for key, value in node.items()}

        self._paths = {path: inlined(whole["paths"][path]) for path in paths}
        self._error = inlined(components["schemas"]["basic-error"])

    def request_faults(self, request, path):
        operation = self._paths[path][request.method.lower()]
        asked = {p["name"]: p for p in operation.get("parameters", ()) if p["in"] == "query"}
        yield from (f"unknown parameter {name}" for name in request.query.keys() - asked.keys())
        required = {name for name, parameter in asked.items() if parameter.get("required")}
        yield from (f"missing parameter {name}" for name in required - request.query.keys())
        if schema := _json_schema(operation.get("requestBody", {})):
            yield from (f"unknown field {n}" for n in request.json.keys() - schema["properties"])
            yield from _faults(schema, request.json)

    def reply_faults(self, method, path, reply):
        listed = self._paths[path][method.lower()]["responses"].get(str(reply.status))
        if listed is None and reply.status not in _ANYWHERE:
            yield f"unlisted status {reply.status}"
        elif schema := self._error if listed is None else _json_schema(listed):
            # A long page is made of like items.
            yield from _faults(schema, reply.body[:2] if type(reply.body) is list else reply.body)

    def filled(self, method, path, status, given):
        """`given`, with a dull value in each required field that the fake has no view on."""
        listed = self._paths[path][method.lower()]["responses"].get(str(status), {})
        return _filled(schema, given) if (schema := _json_schema(listed)) else given


def _json_schema(part):
    return part.get("content", {}).get("application/json", {}).get("schema")


def _faults(schema, value):
    return (f"{e.json_path}: {e.message[:200]}" for e in OAS30Validator(schema).iter_errors(value))


def _filled(schema, given):
    if isinstance(given, list):
        return [_filled(schema.get("items", {}), item) for item in given]
    if not isinstance(given, dict):
        return given
    fields = schema.get("properties", {})
    dull = {name: _dull(fields[name]) for name in schema.get("required", ()) if name not in given}
    return dull | {name: _filled(fields.get(name, {}), value) for name, value in given.items()}


def _dull(schema):
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    values = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
    return _filled(schema, values.get(schema.get("type"), ""))
