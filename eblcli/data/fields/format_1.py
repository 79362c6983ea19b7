"""Format 1 had no fields. It described the label, the question and the boxes by one flat table of keys."""

from collections.abc import Mapping
from typing import Any

from .base import TOPIC, FieldType
from .boxes import BoxesField
from .classes import ClassField, StringField
from .measurements import MeasuredField
from .schema import Fields
from .values import ValuesField
from .words import WordsField


def fields_from(keys: Mapping[str, Any], input: MeasuredField) -> Fields:
    """Returns the fields that a model's `task`, or a dataset's manifest, stands for."""
    label: FieldType | None = None
    if classes := keys.get("classes"):
        options = {"classes": classes, "background": keys.get("background"), "renamed": keys.get("renamed")}
        label = StringField(**options, length=keys["length"]) if keys.get("length") else ClassField(**options)
    elif keys.get("outputs"):
        label = ValuesField(count=keys["outputs"])
    fields = Fields(input=input, label=label)
    if keys.get("context") is not None:
        fields = fields.replaced(boxes=BoxesField(context=keys["context"], category_ids=keys.get("category_ids")))
    if language := keys.get("language"):
        question = WordsField(vocabulary=language["vocabulary"], length=language["length"])
        topic = ClassField(classes=language["topics"]) if language.get("topics") else None
        fields = fields.replaced(question=question, topic=topic)
    return fields


def keys_of(fields: Fields) -> dict[str, Any]:
    """The inverse of `fields_from`, in the order of format 1, whose runs hold a checksum of this table."""
    plain = fields.plain()
    label, boxes = plain.get("label", {}), plain.get("boxes", {})
    keys = {
        "classes": fields.classes,
        "outputs": label.get("count", 0),
        "offsets": label.get("offsets"),
        "length": label.get("length"),
        "background": label.get("background"),
        "context": boxes.get("context"),
        "renamed": label.get("renamed"),
        "category_ids": boxes.get("category_ids"),
    }
    if question := fields.question:
        topics = plain.get(TOPIC, {}).get("classes", [])
        keys["language"] = {"vocabulary": question.vocabulary, "length": question.length, "topics": topics}
    return {key: value for key, value in keys.items() if value is not None}
