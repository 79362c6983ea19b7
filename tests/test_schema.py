"""The JSON Schema accepts every way of writing a net that ebl accepts, and no misspelt key."""

import json
import os
import random
from functools import cache
from pathlib import Path

import jsonschema
import pytest
import yaml
from support import TINY, recipe_from

from eblcli.config import document
from eblcli.config.options import FAMILIES, OTHER_SPELLINGS
from eblcli.config.schema import schema_of
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe, read_recipe, shipped_nets

REWRITES = 200 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 12
KINDS = {name for family in FAMILIES.values() for name in family}
OTHER_SPELLING = {word: other for other, word in OTHER_SPELLINGS.items()}


@cache
def validator():
    return jsonschema.Draft202012Validator(schema_of(Recipe))


def as_an_editor_reads(text):
    return json.loads(json.dumps(yaml.safe_load(text)))


def ebl_accepts(net):
    try:
        Recipe.model_validate(document.parse(json.dumps(net).replace('"nUll"', "nUll"), document.Origin()))
    except InputError:
        return False
    return True


def places_in(value):
    """Yields each table or list, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def respelt(word, draw):
    return draw.choice([word.upper(), word.title(), word.replace("_", "-"), f" {word}", OTHER_SPELLING.get(word, word)])


def other_forms(value, draw):
    if value in (None, "nUll", {}):  # which may stand where an option beside the name replaces whatever is there
        return [None, "nUll", {}]
    forms = [None, "nUll", str(value), [value]]
    if isinstance(value, bool):
        forms += [int(value), "Y", "oFF"]
    elif isinstance(value, int | float):
        forms += [f"{value:e}", f"+{value}", f"{100 * value:g}%", f"{value}X{value}", float(value)]
    elif isinstance(value, str):
        forms += [respelt(value, draw), {value: None}, {value: {}}, 7, False]
    elif isinstance(value, list):
        forms += [value[:1], *value[:1], ", ".join(map(str, value)), "x".join(map(str, value))]
    elif isinstance(value, dict) and value:
        name, options = next(iter(value.items()))
        forms += [name, *value.values()]
        if name in KINDS and isinstance(options, dict):
            forms += [{name: None, **options}, {**options, name: {}}] * 3
    return forms


def rewritten(net, draw):
    """A copy with one key or value written in another way, which may be a wrong one."""
    net = json.loads(json.dumps(net))
    holder, key = draw.choice(list(places_in(net)))
    if isinstance(holder, dict) and draw.random() < 0.3:
        holder[respelt(key, draw)] = holder.pop(key)
    else:
        holder[key] = draw.choice(other_forms(holder[key], draw))
    return net


@pytest.mark.parametrize("name", shipped_nets())
def test_the_schema_accepts_what_ebl_accepts(name):
    path, draw = shipped_nets()[name], random.Random(name)
    for text in (path.read_text(encoding="utf-8"), document.dump(read_recipe(path).plain())):  # a run's own net too
        net = as_an_editor_reads(text)
        for _ in range(REWRITES):
            if ebl_accepts(candidate := rewritten(net, draw)):
                net = candidate
        assert validator().is_valid(net), net


@pytest.mark.parametrize(
    "text",
    [
        "Layers: [{Max-Pool: 2, STRIDE: '1'}, ReLU, {full: ~}]\nTrain: {Optimiser: SGD, learning-rate: 1e-3}",
        "layers:\n- convolution:\n  kernel: 5x3\n  maps: 4\n- {convolution: {kernel: [3], table: rtbl(4, 8, 2)}}",
        "layers: [full]\ndata: {path: 2024, validation: 12.5%, classes: [no, 010, null], rename: {1: 2}}",
        "layers: [full]\ninput: {colour: Gray}\ndata: {fetch: Fashion-MNIST}\nstages: [{}, bootstrap]\ndetect:",
        "layers: [full]\ndata: {generate: {babyai: {objects: 1..3, colour: N}}}",
    ],
)
def test_forms_that_users_type(text):
    recipe_from(text)
    validator().validate(as_an_editor_reads(Path("net.yaml").read_text()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("layers", "layer"),
        ("kernel", "kernal"),
        ("kernel: 3", "kernel: three"),
        ("- relu", "- {relu: , kernel: 3}"),
        ("- relu", "- {relu: , tanh: }"),
        ("- relu", "- {rellu: }"),
        ("max_pool: 2", "{MAX_POOL: {strid: 2}}"),
        ("dropout: 0.1", "dropout: 1.5"),
        ("nll", "nl"),
        ("epochs: 2", "epochs: 0"),
        ("epochs: 2", "best: worst"),
    ],
)
def test_the_schema_refuses_mistakes(right, wrong):
    assert validator().is_valid(as_an_editor_reads(TINY))
    assert not validator().is_valid(as_an_editor_reads(TINY.replace(right, wrong)))


def test_editors_get_keys_to_complete():
    schema = validator().schema
    validator().check_schema(schema)
    assert "batch" in schema["$defs"]["Train"]["properties"] and "layers" in schema["properties"]
    assert "convolution" in schema["$defs"]["layer"]["anyOf"][1]["properties"]
