"""The settings of distillation, and which models can take part in it."""

from pathlib import Path

from pydantic import Field

from eblcli.config.options import Options
from eblcli.data.fields import LABEL, ClassField, PictureField
from eblcli.errors import InputError
from eblcli.model import file
from eblcli.model.model import Model


class Distillation(Options):
    """How a net learns from `train.teacher`."""

    hints = {"alpha": "labels", "label_share": "labels", "cutmix": "mix", "mixup": "mix"}

    temperature: float = Field(4, ge=0.1, le=100, description="divides both models' energies, to soften the answers")
    labels: float = Field(0.1, ge=0, lt=1, description="the share of the loss that the labels give")
    mix: bool | None = Field(None, description="paste parts of pictures into others; by default, if not pretrained")


def role_refusal(model: Model) -> str | None:
    """Says why the model can be neither teacher nor student, if it cannot."""
    fields = model.fields
    if not isinstance(fields.input, PictureField):
        return f"takes {fields.input.summary}"
    if fields.given:
        return f"also reads `{min(fields.given)}`"
    if model.answer != LABEL or not (isinstance(fields.label, ClassField) or fields.has_class_set):
        return "gives no energy to each class"
    return None


def read_teacher(path: Path, train: Options) -> file.Stored:
    try:
        stored = file.load(path)
    except InputError as error:
        raise train.error(str(error), "teacher") from None
    if refusal := role_refusal(stored.model):
        raise train.error(f"a teacher must be a classifier of pictures, and {path} {refusal}.", "teacher")
    return stored
