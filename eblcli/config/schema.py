"""A JSON Schema of a section, with which editors complete and check its keys."""

from typing import Any

from pydantic.json_schema import models_json_schema

from .options import FAMILIES, FAMILY, OTHER_SPELLINGS, Kind, Options

Schema = dict[str, Any]


def schema_of(root: type[Options]) -> Schema:
    kinds = dict.fromkeys(kind for family in FAMILIES.values() for kind in family.values())
    references, whole = models_json_schema([(model, "validation") for model in (root, *kinds)])
    definitions = _loosened(whole["$defs"])
    for definition in definitions.values():
        keys = definition.get("properties", {})
        keys |= {other: keys[key] for other, key in OTHER_SPELLINGS.items() if key in keys}

    def options_of(kind: type[Kind]) -> Schema:
        reference = references[kind, "validation"]
        own = definitions[reference["$ref"].rpartition("/")[2]]
        short = [own["properties"][kind.shorthand]] if kind.shorthand else []
        return {"description": own.get("description", ""), "anyOf": [reference, {"type": "null"}, *short]}

    for noun, family in FAMILIES.items():
        with_options = {"properties": {name: options_of(kind) for name, kind in family.items()}}
        definitions[noun] = {
            "anyOf": [{"enum": list(family)}, {"type": "object", "additionalProperties": False, **with_options}]
        }
    top = definitions.pop(references[root, "validation"]["$ref"].rpartition("/")[2])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "title": "ebl net", "$defs": definitions}


def _loosened(part: Any) -> Any:
    """With the families as references, and one value or text such as `5x5` allowed for a list of plain values."""
    if isinstance(part, list):
        return [_loosened(item) for item in part]
    if not isinstance(part, dict):
        return part
    if FAMILY in part:
        return {"$ref": f"#/$defs/{part[FAMILY]}"} | {key: part[key] for key in part.keys() & {"description"}}
    part = {key: _loosened(value) for key, value in part.items()}
    if "enum" in part:
        return part | {"enum": list(dict.fromkeys([*part["enum"], *(word.replace("_", "-") for word in part["enum"])]))}
    if part.get("type") == "array" and "$ref" not in part.get("items", {}):
        return part | {"type": ["array", "number", "string"]}
    return part
