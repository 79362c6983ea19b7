"""The fields of a dataset or a model, by name, and their stored form."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .base import BOXES, INPUT, LABEL, MASKS, QUESTION, TOPIC, Declaration, FieldType
from .boxes import BoxesField
from .class_sets import ClassSetField
from .classes import ClassesField, ClassField, StringField
from .masks import MasksField
from .measurements import MeasuredField, PictureField, RowField
from .signals import SignalField, SoundField
from .values import ValuesField
from .words import WordsField

_TYPES: list[type[Declaration]] = [
    PictureField, SignalField, RowField, WordsField, ClassField, ClassSetField, StringField, ValuesField, BoxesField,
    MasksField, SoundField,
]  # fmt: skip
TYPES = {kind.name: kind for kind in _TYPES}

Type = TypeVar("Type", bound=Declaration)


class Fields(dict[str, Declaration]):
    """Maps the name of each field to its type. It is not changed once it is made."""

    def __init__(self, **types: Declaration | None) -> None:
        super().__init__({name: kind for name, kind in types.items() if kind})

    def replaced(self, **types: Declaration | None) -> "Fields":
        """Returns a copy with these fields added or changed, and without those that are None."""
        return Fields(**{**self, **types})

    def require(self, name: str, kind: type[Type]) -> Type:
        """Returns a field that the caller knows to be of this type."""
        field = self[name]
        assert isinstance(field, kind)
        return field

    @property
    def in_arrays(self) -> dict[str, FieldType]:
        """The fields that have a value for each sample."""
        return {name: kind for name, kind in self.items() if isinstance(kind, FieldType)}

    @property
    def given(self) -> dict[str, FieldType]:
        """The fields besides the input that a net may read in order to answer, such as a question."""
        return {name: kind for name, kind in self.in_arrays.items() if name not in (INPUT, LABEL, TOPIC)}

    @property
    def input(self) -> MeasuredField:
        field = self[INPUT]
        assert isinstance(field, MeasuredField)
        return field

    @property
    def label(self) -> FieldType | None:
        field = self.get(LABEL)
        return field if isinstance(field, FieldType) else None

    @property
    def classes(self) -> list[str]:
        """The names of the label's classes, which is an empty list for other labels."""
        return self.label.classes if isinstance(self.label, ClassesField) else []

    @property
    def background(self) -> str | None:
        return self.label.background if isinstance(self.label, ClassesField) else None

    @property
    def has_class_set(self) -> bool:
        """Whether a sample may have several of the classes, or none."""
        return isinstance(self.label, ClassSetField)

    @property
    def question(self) -> WordsField | None:
        return self.require(QUESTION, WordsField) if QUESTION in self else None

    @property
    def boxes(self) -> BoxesField | None:
        return self.require(BOXES, BoxesField) if BOXES in self else None

    @property
    def masks(self) -> MasksField | None:
        return self.require(MASKS, MasksField) if MASKS in self else None

    def plain(self) -> dict[str, Any]:
        return {name: kind.plain() for name, kind in self.items()}

    @classmethod
    def from_plain(cls, stored: Mapping[str, Mapping[str, Any]]) -> "Fields":
        """The inverse of `plain`. Damage raises KeyError, TypeError or InputError."""
        fields = cls()
        for name, options in dict(stored).items():
            options = dict(options)
            fields[name] = TYPES[options.pop("type")].model_validate(options)
        if INPUT not in fields:
            raise KeyError(INPUT)
        usual_types = {
            INPUT: MeasuredField,
            LABEL: FieldType,
            QUESTION: WordsField,
            TOPIC: ClassField,
            BOXES: BoxesField,
            MASKS: MasksField,
        }
        for name, kind in fields.items():
            if not isinstance(kind, usual_types.get(name, FieldType)):
                raise TypeError(f"the field '{name}' cannot have the type {kind.name}")
        return fields
