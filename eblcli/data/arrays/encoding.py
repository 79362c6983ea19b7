"""Fits the encoding of a table's columns to its training rows, and turns the cells' values into inputs."""

import logging
from dataclasses import replace

import numpy as np

from eblcli.errors import InputError, suggest

from ..dataset import Dataset
from ..formats.sheet import plain_name
from ..names import class_order
from ..pictures.collection import UNSPLIT
from ..storage import pieces, scratch_array
from .column import DAYS_IN, UNSEEN, Column, Cycle, angles, input_slices
from .samples import offsets_for

log = logging.getLogger(__name__)

MIN_CYCLE_VARIANCE = 0.02  # the hour of summer time stays below it


def encoded(dataset: Dataset, columns: list[Column] | None, marks_all_blanks: bool = False) -> Dataset:
    """The dataset, whose splits are drawn, as a model with these `columns` takes it. None stands for a new model.

    A table that was just read holds float64 values, one for each column. A built one holds float32 inputs.
    """
    own, splits = dataset.preparation.columns, dataset.splits
    arrays = {id(split.inputs): split.inputs for split in splits.values()}
    if not own:
        return dataset
    if next(iter(arrays.values())).dtype != np.float64:
        is_final = columns and all(column.is_fitted for column in columns)
        if is_final and [column.plain() for column in columns or ()] == [column.plain() for column in own]:
            return dataset
        arrays = {key: _decoded(inputs, own) for key, inputs in arrays.items()}

    tables = {key: values.reshape(len(values), -1) for key, values in arrays.items()}
    train = splits.get("train") or splits.get(UNSPLIT) or next(iter(splits.values()))
    training = tables[id(train.inputs)]
    if columns:
        final = [
            column if column.is_fitted else _fitted(column, own[source], training[train.rows, source])
            for column, source in zip(columns, _matched(columns, own), strict=True)
        ]
    else:
        final = _learnable(own, training, train.rows)
    if marks_all_blanks:
        final = [column.model_copy(update={"marks_blanks": True}) for column in final]

    dataset = dataset.with_inputs(lambda inputs: encode(tables[id(inputs)], own, final))
    return replace(dataset, preparation=dataset.preparation.model_copy(update={"columns": final}))


def encode(table: np.ndarray, own: list[Column], columns: list[Column]) -> np.ndarray:
    """Samples for a model with these `columns`, from the [row, column] values of a table with its `own`."""
    places, sources = input_slices(columns), _matched(columns, own)
    renumberings = [_renumbering(own[source], column) for column, source in zip(columns, sources, strict=True)]
    samples = scratch_array((len(table), places[-1].stop), np.float32)
    for piece in pieces(table[:, 0], places[-1].stop // 2):
        for column, place, source, renumbering in zip(columns, places, sources, renumberings, strict=True):
            values = _renumbered(table[piece, source], renumbering)
            if not column.fill and not column.is_known(values).all():
                raise InputError(
                    f"'{column.name}' has a blank or an unseen category, and this model has nothing to fill it with. "
                    "Fill it in, or train the model again."
                )
            samples[piece, place] = column.inputs(values)
    return samples[:, :, None, None]


def encode_array(array: np.ndarray, columns: list[Column]) -> np.ndarray:
    """A user's rows in the table's own units, as inputs. Other arrays are left for the caller to refuse."""
    places = input_slices(columns)
    if array.dtype.kind not in "iuf" or array.dtype == np.uint8 or array.ndim not in (1, 2) or not array.size:
        return array
    rows = np.atleast_2d(array) if len(columns) > 1 or array.ndim == 2 else array[:, None]
    if rows.shape[1] == len(columns) and not any(column.categories or column.dates for column in columns):
        with np.errstate(over="ignore"):  # the caller refuses infinities
            return encode(rows.astype(np.float64), columns, columns)
    if array.shape[-1] != places[-1].stop or not any(column.offset for column in columns):
        return array
    offsets = np.zeros(places[-1].stop)
    offsets[[place.start for place in places]] = [column.offset or 0 for column in columns]
    return array - offsets


def _decoded(samples: np.ndarray, columns: list[Column]) -> np.ndarray:
    inputs, places = samples.reshape(len(samples), -1), input_slices(columns)
    if inputs.shape[1] != places[-1].stop:
        raise InputError("The dataset's samples do not match the columns in its manifest. Build it again.")
    table = scratch_array((len(inputs), len(columns)), np.float64)
    for piece in pieces(inputs[:, 0], inputs.shape[1] // 2):
        for number, (column, place) in enumerate(zip(columns, places, strict=True)):
            table[piece, number] = column.values(inputs[piece, place])
    return table


def _matched(columns: list[Column], own: list[Column]) -> list[int]:
    """For each of the columns, the place of the one of its name among the data's own."""
    exact = {column.name: place for place, column in enumerate(own)}
    plain = {plain_name(name): place for name, place in exact.items()}
    sources = []
    for column in columns:
        source = exact.get(column.name, plain.get(plain_name(column.name)))
        if source is None:
            raise InputError(f"The data has no input column '{column.name}'. {suggest(column.name, list(exact)[:60])}")
        is_kind_stated = column.is_fitted or column.categories or column.dates
        if is_kind_stated and _kind(column) != _kind(own[source]):
            raise InputError(
                f"The model takes {_kind(column)} in the column '{column.name}', and the built dataset has "
                f"{_kind(own[source])}. Use the table that it was built from."
            )
        sources.append(source)
    return sources


def _kind(column: Column) -> str:
    return "categories" if column.categories else "dates" if column.dates else "numbers"


def _learnable(own: list[Column], table: np.ndarray, rows: np.ndarray) -> list[Column]:
    """The fitted columns, with only what the training rows can teach."""
    columns = []
    for source, column in enumerate(own):
        values = table[rows, source]
        known = values[column.is_known(values)]
        if not len(known):
            log.info(f"'{column.name}' is blank in all training rows, and is left out.")
            continue
        seen = column.categories and class_order(column.categories[number] for number in np.unique(known).astype(int))
        columns.append(_fitted(Column(name=column.name, categories=seen), column, values))
    if not columns:
        raise InputError("All inputs are blank in the training rows.")
    return columns


def _fitted(asked: Column, own: Column, values: np.ndarray) -> Column:
    """The asked column, with what it leaves open fitted to the values that the training rows have in their own."""
    column = asked.model_copy(update={"categories": asked.categories or own.categories, "dates": own.dates})
    values = _renumbered(values, _renumbering(own, column))
    known = values[column.is_known(values)]
    if column.marks_blanks is None and np.isnan(values).any():
        column.marks_blanks = True
    if not len(known):
        column.fill = [0.0] * column.value_width
    elif column.categories:
        column.fill = (np.bincount(known.astype(int), minlength=column.value_width) / len(known)).tolist()
    else:
        if column.dates and column.cycles is None:
            column.cycles = [cycle for cycle in DAYS_IN if _goes_round(known, cycle)]
        if column.offset is None and column.dates:
            column.offset = float(np.floor(np.median(known)))
        elif column.offset is None and (offsets := offsets_for([known[:, None, None, None]])):
            column.offset = offsets[0]
        column.fill = column.inputs(known).mean(0)[: column.value_width].tolist()
    return column


def _goes_round(days: np.ndarray, cycle: Cycle) -> bool:
    """Whether the dates cover most of a cycle, and at different points of it."""
    distinct = np.unique(days)
    if np.ptp(distinct) < 0.75 * DAYS_IN[cycle] or (cycle == "week" and np.diff(distinct).min() >= 28):
        return False  # months begin on any day of the week, which means nothing
    return bool(1 - abs(np.exp(1j * angles(days, cycle)).mean()) > MIN_CYCLE_VARIANCE)


def _renumbering(own: Column, wanted: Column) -> np.ndarray | None:
    """The wanted number of each of the own categories, and at the end that of an unseen one. None if they agree."""
    if not own.categories or own.categories == wanted.categories:
        return None
    numbers = {category: number for number, category in enumerate(wanted.categories or ())}
    return np.array([*(numbers.get(category, UNSEEN) for category in own.categories), UNSEEN], np.float64)


def _renumbered(values: np.ndarray, renumbering: np.ndarray | None) -> np.ndarray:
    if renumbering is None:
        return values
    return np.where(np.isnan(values), np.nan, renumbering[np.nan_to_num(values).astype(int)])
