"""Writes docs/reference.md from the classes that check a YAML file: python docs/make_reference.py"""

import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

from eblcli.config.blocks import Definition
from eblcli.config.options import Kind
from eblcli.data.built.building import Build
from eblcli.data.distortions import Distortions
from eblcli.data.fitting import Input
from eblcli.data.generators.registry import GENERATORS
from eblcli.data.selection import Selection
from eblcli.data.source import Data
from eblcli.learning.objectives.losses import LOSSES
from eblcli.learning.recipes.optimizers import OPTIMIZERS
from eblcli.learning.recipes.recipe import Bootstrap, Recipe, Stage, Train
from eblcli.learning.recipes.schedules import SCHEDULES
from eblcli.learning.recipes.teaching import Distillation
from eblcli.model.net import Detect, Latent
from eblcli.model.nodes import Node
from eblcli.modules.base import Factor
from eblcli.modules.registry import FACTORS, LAYERS
from eblcli.rbm.losses import RbmLoss

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference of keys

This page lists every key of a net's YAML file and of `dataset.yaml`. [Nets](nets.md) explains how to write a net, and
`ebl COMMAND --help` lists the options of a command. The value of a key marked * may be given without the key's name, so
`dropout: 0.3` is short for `dropout: {rate: 0.3}`.

`docs/make_reference.py` generates this page from the code.
"""
TOP_LEVEL_NOTE = "[Nets](nets.md), [Factor graphs](graphs.md) and the sections below explain most of these.\n"
SECTIONS = {"data": Data, "input": Input, "train": Train, "train.distortions": Distortions, "dataset.yaml": Build}
SECTIONS |= {"blocks.NAME": Definition, "latent.NAME": Latent, "nodes.NAME": Node, "factors.N": Factor}
SECTIONS |= {"train.distillation": Distillation}
SECTIONS |= {"stages.N": Stage, "stages.N.bootstrap": Bootstrap, "detect": Detect}
NOTES = {
    "train.distortions": [f"{inspect.getdoc(Distortions)}\n"],
    "dataset.yaml": ["A build takes these keys, and those of `data` other than `path`, `generate` and `fetch`.\n"],
}
NOTES |= {name: [f"{inspect.getdoc(SECTIONS[name])}\n"] for name in list(SECTIONS)[5:]}
RBM_LOSSES = {kind.name: kind for kind in LOSSES.values() if issubclass(kind, RbmLoss)}
PLAIN_LOSSES = {name: kind for name, kind in LOSSES.items() if not issubclass(kind, RbmLoss)}
FAMILIES = {"Layers": LAYERS, "Energies and factors": FACTORS, "Losses": PLAIN_LOSSES, "Losses of RBMs": RBM_LOSSES}
FAMILIES |= {"Optimisers": OPTIMIZERS, "Schedules": SCHEDULES, "Generators": GENERATORS}


def default_of(field):
    if field.is_required():
        return "required"
    if (field.description or "").startswith("by default"):
        return ""
    value = field.get_default(call_default_factory=True)
    if field.default_factory:
        value = value.name if isinstance(value, Kind) else None
    is_plain = isinstance(value, str | int | float | tuple)
    return f"`{str(list(value) if isinstance(value, tuple) else value).lower()}`" if is_plain else ""


def meaning_of(field):
    parts = (field.annotation, *get_args(field.annotation))
    choices = [f"`{choice}`" for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    return ": ".join(filter(None, [", ".join(choices), field.description]))


def keys_of(options, without=None, hidden=()):
    starred = getattr(options, "shorthand", None)
    rows = [
        f"| `{name}`{'*' * (name == starred)} | {default_of(field)} | {meaning_of(field)} |"
        for name, field in options.fields().items()
        if name not in hidden and (not without or name not in without.model_fields)
    ]
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows, ""]) if rows else ""


def page():
    parts = [INTRODUCTION, "## The top level\n", TOP_LEVEL_NOTE, keys_of(Recipe, hidden=["idle_factors"])]
    for name, options in SECTIONS.items():
        parts += [f"## `{name}`\n", *NOTES.get(name, ()), keys_of(options, Selection if options is Build else None)]
    for title, kinds in FAMILIES.items():
        parts.append(f"## {title}\n")
        for name, kind in kinds.items():
            parts += [
                f"**`{name}`**: {inspect.getdoc(kind)}\n",
                keys_of(kind, next((b for b in (Factor, Distortions) if issubclass(kind, b)), None)),
            ]
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
