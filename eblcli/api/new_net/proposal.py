"""Chooses the template for some data, fills it in, and says why and at what cost."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from eblcli.config import document
from eblcli.data.source import Data
from eblcli.errors import InputError
from eblcli.hub.download import is_cached
from eblcli.learning.recipes.recipe import Recipe
from eblcli.tasks.registry import task_of

from .estimate import in_words, seconds_from_scratch, seconds_on_backbone
from .net_text import with_data, with_opening, with_values, without_comments_on
from .overview import Overview, overview_of
from .templates import TEMPLATES, Template

COMMENT_WIDTH = 116
WITHOUT_DOWNLOAD = {"boxes": "detector", "masks": "unet", "photos-pretrained": "photos"}


@dataclass(frozen=True)
class Proposal:
    template: str
    text: str  # of the YAML file
    reason: str
    seconds: float
    download_megabytes: int
    notes: list[str]  # sentences on the time, the download and other choices


def propose(data: Data, path: str, keys: Mapping[str, Any], threads: int) -> Proposal:
    """`path` and `keys` are the `data` section as the net is to have it."""
    overview = overview_of(data)
    keys = {**keys, "task": overview.task} if overview.task else keys
    if len(classes := overview.fields.classes) == 1 and not (overview.fields.has_class_set or overview.scenes):
        raise InputError(
            f"Every sample in {path} has the class '{classes[0]}', and a classifier needs two or more. "
            "To learn from the samples alone, add labels=none."
        )
    drafts = (_draft(template, overview, path, keys, threads) for template in TEMPLATES if template.suits(overview))
    template, text, seconds = next(draft for draft in drafts if draft.seconds <= draft.template.max_seconds)

    reason = f"The data has {overview.summary}. The net `{template.net}` suits that: {template.reason}."
    cores = "one core" if threads == 1 else f"{threads} cores"
    notes, megabytes = [f"It will train in about {in_words(seconds)} on {cores} of this computer."], 0
    if template.backbone and not is_cached(template.backbone.model):
        megabytes = template.backbone.megabytes
        other_net = WITHOUT_DOWNLOAD.get(template.net)
        advice = f" Without a network, use the net `{other_net}`, which needs no download." if other_net else ""
        notes.append(f"The first run also downloads {template.backbone.title}, {megabytes} MB.{advice}")
    notes += [overview.advice] if overview.advice else []
    others = []
    for other in TEMPLATES:
        if other.backbone and other.net == template.net and other is not template:
            time = in_words(_draft(other, overview, path, keys, threads).seconds)
            others.append(f"`model: {other.backbone.model}` would take about {time}, and is {other.backbone.merit}.")
    text = with_opening(text, textwrap.wrap(reason, COMMENT_WIDTH) + others)
    return Proposal(template.net, text, reason, seconds, megabytes, notes + others)


class _Draft(NamedTuple):
    template: Template
    text: str
    seconds: float


def _draft(template: Template, data: Overview, path: str, keys: Mapping[str, Any], threads: int) -> _Draft:
    text = with_values(with_data(template.text, path, keys), template.settings(data))
    if template.seconds:
        return _Draft(template, text, template.seconds(data, threads))
    if backbone := template.backbone:
        text = with_values(without_comments_on(text, backbone.model), {"layers.0.pretrained.model": backbone.model})
        text = re.sub(r"(?m)^(#.*unfreeze: )\w+", rf"\g<1>{backbone.top_level}", text)
    return _Draft(template, text, _checked_seconds(text, template, data, threads))


def _checked_seconds(text: str, template: Template, data: Overview, threads: int) -> float:
    """Builds the net, which refuses data that it cannot learn, and returns the time that it would train for."""
    if template.backbone:  # opening it would download it, so a layer without weights stands in
        text = with_values(text, {"layers.0": "global_average_pool"})
    recipe = Recipe.model_validate(document.parse(text, document.Origin()))
    model = recipe.model(data.description)
    task_of(model, recipe.staged(-1), threads).check()
    if template.backbone:
        return seconds_on_backbone(template.backbone, model, data, threads)
    return seconds_from_scratch(recipe, model, data, threads)
