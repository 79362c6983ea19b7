"""Prepares a stage's data for its teacher: its classes, its validation samples, and the teacher's energies."""

import logging
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.fields import LABEL, ClassField, ClassSetField
from eblcli.data.splits.identity import marks_of
from eblcli.data.splits.seen import Seen
from eblcli.errors import suggest
from eblcli.model.model import Model

from ..recipes.recipe import Train
from .loss import TEACHER, grid_for
from .teacher import Teacher

log = logging.getLogger(__name__)


def with_classes_of(teacher: Teacher, dataset: Dataset) -> Dataset:
    """Gives data without any labels the teacher's classes, and blank labels."""
    if dataset.fields.label:
        return dataset
    label = teacher.model.fields.label
    assert label
    blanks = {id(split.inputs): label.blank(len(split.inputs)) for split in dataset.splits.values()}
    splits = {name: split.replaced(label=blanks[id(split.inputs)]) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, fields=dataset.fields.replaced(label=label))


def class_numbers(teacher: Teacher, student: Model, train: Train) -> np.ndarray:
    """Returns the teacher's number for each of the student's classes. The teacher may know more."""
    theirs, mine = teacher.model.fields.label, student.fields.label
    assert isinstance(theirs, ClassField | ClassSetField) and mine
    if type(theirs) is not type(mine):
        raise train.error(f"the teacher answers with {theirs.summary}, and the data has {mine.summary}.", "teacher")
    number_of = {name: number for number, name in enumerate(theirs.classes)}
    number_of = {old: number_of[new] for old, new in (theirs.renamed or {}).items() if new in number_of} | number_of
    for name in student.fields.classes:
        if name not in number_of:
            advice = f"{suggest(name, theirs.classes)} To match names, use data.rename."
            raise train.error(f"the data has the class '{name}', which the teacher does not know. {advice}", "teacher")
    return np.array([number_of[name] for name in student.fields.classes])


def without_spent_validation(dataset: Dataset, seen: Seen) -> Dataset:
    """Moves the validation samples that a teacher has trained on to the training split, since they prove nothing."""
    train, validation = dataset.splits["train"], dataset.splits.get("validation")
    if not validation or validation.inputs is not train.inputs:
        return dataset
    if (is_new := seen.are_new(marks_of(validation, dataset.fields), "validation")).all():
        return dataset
    log.info(
        f"The teacher has trained on {(~is_new).sum():,} of the {len(validation):,} validation samples, so they are "
        "trained on here too. To keep them for validation, train the teacher with data.validation=0.1."
    )
    splits = dataset.splits | {
        "train": replace(train, rows=np.union1d(train.rows, validation.rows[~is_new])),
        "validation": replace(validation, rows=validation.rows[is_new]),
    }
    return replace(dataset, splits={name: split for name, split in splits.items() if len(split)})


def with_energies(dataset: Dataset, teacher: Teacher, student: Model, train: Train) -> Dataset:
    """Adds the teacher's energies to the training split. In data without labels, its answers stand in for them."""
    classes, grid, splits = class_numbers(teacher, student, train), grid_for(student), dict(dataset.splits)
    splits["train"] = splits["train"].replaced(**{TEACHER: teacher.energies(splits["train"], classes, student, grid)})
    if len(splits["train"].labelled_rows):
        return replace(dataset, splits=splits)
    log.info("The data has no labels, so the teacher's answers stand in for them, also in validation.")
    splits["train"] = _answered(splits["train"], splits["train"].arrays[TEACHER], student)
    if validation := splits.get("validation"):
        splits["validation"] = _answered(validation, teacher.energies(validation, classes, student, grid), student)
    return replace(dataset, splits=splits)


def _answered(split: Split, energies: np.ndarray, student: Model) -> Split:
    means, labels = energies.mean((2, 3))[split.rows], np.array(split.targets)
    labels[split.rows] = means < 0 if student.fields.has_class_set else means.argmin(1)
    return split.replaced(**{LABEL: labels})
