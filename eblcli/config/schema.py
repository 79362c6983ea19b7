"""A JSON Schema of a section, with which editors complete and check its keys.

Pydantic describes the values after they are read. Users may write them in more ways, and an editor reads `5` or `no`
as a number or a truth value where ebl reads text, so each part of Pydantic's schema is widened here.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from pydantic.json_schema import models_json_schema

from .options import FAMILIES, FAMILY, OTHER_SPELLINGS, Kind, Options

Schema = dict[str, Any]

SCALARS = ["string", "number", "boolean", "null"]
ANNOTATIONS = ("title", "description", "default")
TRUTH_VALUES = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "0", "1")
NUMBER = r"^\s*[-+]?[0-9_]*\.?[0-9][0-9_]*\.?([eE][-+]?[0-9_]+)? ?%?\s*$"
NUMBERS = r"^[-+0-9_.,xX×\s]+$"  # such as 5x5 or 1-3
CUT_CALL = r"^[0-9]+\s*\)?$"  # inside braces, YAML makes keys of the last arguments of `table: rtbl(8, 24, 4)`


def schema_of(root: type[Options]) -> Schema:
    kinds = dict.fromkeys(kind for family in FAMILIES.values() for kind in family.values())
    references, whole = models_json_schema([(model, "validation") for model in (root, *kinds)])
    names = {model: references[model, "validation"]["$ref"].rpartition("/")[2] for model in (root, *kinds)}
    strict, of_kinds = whole["$defs"], {names[kind] for kind in kinds}

    definitions: Schema = {"nothing": {"type": ["null", "string"], "pattern": _any_spelling(["null"])}}
    for name, section in strict.items():
        definitions[name] = _section(name, section, may_be_partial=name in of_kinds)
    for noun, family in FAMILIES.items():
        definitions[noun] = _family(noun, family, names, definitions)
    top = definitions[names[root]]
    if "blocks" in top["properties"]:
        _allow_blocks(top, definitions)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "title": "ebl net", "$defs": definitions}


def _allow_blocks(net: Schema, definitions: Schema) -> None:
    """Lets a name that no layer has stand for a block, but only in a net that defines blocks."""
    layers = FAMILIES["layer"]
    definitions["use_of_block"] = {
        "anyOf": [
            {"type": "string", "not": {"pattern": _any_spelling(layers)}},
            {"type": "object", "minProperties": 1, "not": _has_key(layers)},
        ]
    }
    definitions["layer"]["anyOf"].append(_reference("use_of_block"))
    plain_layers = {_any_spelling(["layers"]): {"items": {"not": _reference("use_of_block")}}}
    plain_nodes = {_any_spelling(["nodes"]): {"additionalProperties": {"patternProperties": plain_layers}}}
    net["if"], net["else"] = _has_key(["blocks"]), {"patternProperties": plain_layers | plain_nodes}


def _section(name: str, strict: Schema, may_be_partial: bool) -> Schema:
    """`properties` give editors their completions, and `patternProperties` accept the other spellings."""
    keys = strict.get("properties", {})
    section = _annotations(strict) | _table_of({key: _reference(name, "properties", key) for key in keys})
    section["properties"] = {
        key: _annotations(value) | {"anyOf": [_widened(value), _reference("nothing")]} for key, value in keys.items()
    }
    if not may_be_partial and "required" in strict:  # a kind's options may also stand beside its name
        section["allOf"] = [_has_key([key]) for key in strict["required"]]
    return section


def _family(noun: str, family: Mapping[str, type[Kind]], names: Mapping[Any, str], definitions: Schema) -> Schema:
    """One kind is written as its name, or as {name: options}, perhaps with more options beside the name."""
    options, beside = {}, []
    for word, kind in family.items():
        section = definitions[names[kind]]
        own = {key: _reference(names[kind], "properties", key) for key in section["properties"]}
        forms = [_reference(names[kind]), _reference("nothing"), *([own[kind.shorthand]] if kind.shorthand else [])]
        options[word] = {"description": section.get("description", ""), "anyOf": forms}
        own = {key: value for key, value in own.items() if key not in family}
        own[word] = _reference(noun, "anyOf", "1", "properties", word)
        beside.append({"if": _has_key([word]), "then": _table_of(own)})
    with_options = {"type": "object", "properties": options, "allOf": [_has_key(family), *beside]}
    return {"anyOf": [_choice(list(family)), with_options]}


def _widened(strict: Schema) -> Schema:
    if FAMILY in strict:
        return _reference(strict[FAMILY])
    if "anyOf" in strict:
        return {"anyOf": [_widened(part) for part in strict["anyOf"]]}
    if "enum" in strict or "const" in strict:
        return _choice(strict.get("enum") or [strict["const"]])
    own = {key: value for key, value in strict.items() if key not in ANNOTATIONS}
    match own.get("type"):
        case "string":
            return {"type": SCALARS}
        case "boolean":
            return {"anyOf": [own, {"enum": [0, 1]}, {"type": "string", "pattern": _any_spelling(TRUTH_VALUES)}]}
        case "integer" | "number":
            return own | {"type": [own["type"], "string"], "pattern": NUMBER}
        case "array":
            return _widened_list(own)
        case "object" if isinstance(own.get("additionalProperties"), dict):
            return own | {"additionalProperties": _widened(own["additionalProperties"])}
    return own


def _widened_list(strict: Schema) -> Schema:
    item: Schema = strict.get("items") or next(iter(strict.get("prefixItems", ())), {})
    if "$ref" in item:  # a stage may be one key alone, as in `- bootstrap`
        return strict | {"items": {"anyOf": [item, {"type": "string"}]}}
    if FAMILY in item:
        return strict | {"items": _widened(item)}
    # One value, or text such as `5x5` or `cat, dog`, stands for a list of plain values.
    if item.get("type") in ("integer", "number"):
        return {"type": ["array", "number", "string"], "pattern": NUMBERS, "items": _widened(item)}
    return {"type": ["array", *SCALARS], "items": _widened(item)}


def _table_of(values: Mapping[str, Schema]) -> Schema:
    """A table that has only these keys, in any of their spellings."""
    patterns = {_any_spelling([key]): value for key, value in values.items()}
    if "table" in values:
        patterns[CUT_CALL] = {}
    return {"type": "object", "patternProperties": patterns, "additionalProperties": False}


def _has_key(words: Iterable[str]) -> Schema:
    """As `required` is for one of these words, but in any spelling."""
    return {"not": {"propertyNames": {"not": {"pattern": _any_spelling(words)}}}}


def _choice(words: list[Any]) -> Schema:
    texts = [word for word in words if isinstance(word, str)]
    as_editors_read = [value for value in map(yaml.safe_load, texts) if not isinstance(value, str)]
    return {"anyOf": [{"enum": words + as_editors_read}, {"type": "string", "pattern": _any_spelling(map(str, words))}]}


def _any_spelling(words: Iterable[str]) -> str:
    """A pattern for all that `spelling` turns into one of the words. JSON Schema has no flag to ignore case."""
    words = list(words)
    words += [other for other, word in OTHER_SPELLINGS.items() if word in words]
    patterns = (re.sub(r"[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word) for word in words)
    return rf"^\s*({'|'.join(patterns).replace('_', '[_-]')})\s*$"


def _annotations(strict: Schema) -> Schema:
    return {key: strict[key] for key in ANNOTATIONS if key in strict}


def _reference(*path: str) -> Schema:
    return {"$ref": "/".join(["#/$defs", *path])}
