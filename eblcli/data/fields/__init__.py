"""A sample has named fields, and each field has a type, which the reader of the data states.

The type says how the field is stored in a built dataset, fitted to a trained model, fed to the graph, scaled and
distorted. A new type is a subclass of `FieldType`, and an entry in `schema.TYPES`.
"""

from .base import BOXES, INPUT, LABEL, QUESTION, TOPIC, FieldType, array_name
from .boxes import BoxesField
from .class_sets import ClassSetField
from .classes import MAX_STRING_LENGTH, CategoricalField, ClassesField, ClassField, StringField
from .measurements import MeasuredField, PictureField, RowField, field_for_shape
from .schema import Fields
from .signals import SignalField, SoundField, signal_field
from .values import ValuesField
from .words import WordsField

__all__ = [
    "BOXES", "INPUT", "LABEL", "MAX_STRING_LENGTH", "QUESTION", "TOPIC", "BoxesField", "CategoricalField", "ClassField",
    "ClassSetField", "ClassesField", "FieldType", "Fields", "MeasuredField", "PictureField", "RowField", "SignalField",
    "SoundField", "StringField", "ValuesField", "WordsField", "array_name", "field_for_shape", "signal_field",
]  # fmt: skip
