"""JSON Schemas of the TOML files that users write, for their editors."""

from pydantic.json_schema import GenerateJsonSchema

from release.checkout.settings import Settings
from release.destinations import DESTINATIONS
from tank.sources import SOURCES
from tank.sources.kinds.models import ModelsFile

# By the validator that expands it: the short form that a setting may take.
SHORT_FORMS = {
    **dict.fromkeys(("_listed", "_words", "_shell", "_engines", "_plain_path"), "string"),
    "_one_for_all": "number",
}


class ForToml(GenerateJsonSchema):
    def function_before_schema(self, schema):
        full = super().function_before_schema(schema)
        short = SHORT_FORMS.get(schema["function"]["function"].__name__)
        return {**full, "type": [full["type"], short]} if short else full

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])  # TOML has no null.

    def default_schema(self, schema):
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if value is not None}

    def field_title_should_be_set(self, schema):
        return False


def settings_schema():
    schema = _schema_of(Settings, "shiptank.toml")
    suites = [
        _nested(schema, source.settings, {"properties": {"kind": {"const": kind}}})
        for kind, source in SOURCES.load_all().items()
    ]
    destinations = [
        _nested(schema, kind.settings_type, {}) for _, kind in DESTINATIONS.load_all().items()
    ]
    schema["properties"]["suites"]["additionalProperties"] = {"oneOf": suites}
    schema["properties"]["publish"]["items"] = {"oneOf": destinations}
    return schema


def models_schema():
    return _schema_of(ModelsFile, "models.toml")


def _schema_of(table, title):
    schema = table.model_json_schema(schema_generator=ForToml)
    return {"$schema": ForToml.schema_dialect, **schema, "title": title}


def _nested(schema, table, condition):
    """Adds a table that the settings choose by one of its keys, and returns a reference to it."""
    own = table.model_json_schema(schema_generator=ForToml)
    schema["$defs"] |= own.pop("$defs", {}) | {table.__name__: own}
    return {"$ref": f"#/$defs/{table.__name__}", **condition}
