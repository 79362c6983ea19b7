"""Reads the files of a collection of recordings into a dataset."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eblcli import progress
from eblcli.errors import InputError

from ..arrays.samples import as_numbers, offsets_for
from ..dataset import Dataset, Split
from ..fields import INPUT, LABEL, ClassField, ClassSetField, Fields, FieldType, ValuesField, signal_field
from ..fitting import Input
from ..names import class_order, suffix_of
from ..pictures.collection import Collection, Picture
from ..pictures.relabelling import BACKGROUND
from ..preparation import Preparation
from ..selection import Selection, Skips
from ..splits.hashing import file_digest, text_digests
from ..splits.identity import origins_of
from ..storage import ArrayFile
from . import sounds
from .padding import stacked
from .sheets import RecordingSheet, common_channels

log = logging.getLogger(__name__)

# Every recording is padded to the longest, so one that is many times as long as nearly all others is left out.
USUAL, LONGEST = 0.9, 5
MAX_PIECES = 200  # of one long recording of the background


def read_recording(path: str, input: Input) -> np.ndarray:
    """Returns [channel, step]."""
    if (suffix_of(path) in sounds.SUFFIXES) != bool(input.rate):
        raise InputError(f"The net takes {'sounds' if input.rate else 'other signals'}, unlike {path}.")
    if input.rate:
        return sounds.read_sound(path, input.rate)
    return RecordingSheet(Path(path), input.channel_names, input.decimal).read()


def decode_recordings(
    collection: Collection, groups: dict[str, str], choice: Selection, input: Input, skips: Skips
) -> Dataset:
    """The collection's "pictures" are the recordings. `groups` has each path's, if there are any."""
    if suffix_of(collection.pictures[0].path) in sounds.SUFFIXES and not input.rate and not input.sample_type:
        input = input.model_copy(update={"rate": _common_rate(collection.pictures)})
    elif not input.rate and suffix_of(collection.pictures[0].path) not in sounds.SUFFIXES:
        names = input.channel_names or common_channels([file.path for file in collection.pictures], choice)
        input = input.model_copy(update={"channel_names": names, "decimal": choice.decimal or input.decimal})
    stored, files = ArrayFile(np.dtype(np.float32 if input.rate else np.float64)), list[Picture]()
    with progress.meter("Reading recordings", len(collection.pictures)) as advance:
        for file in collection.pictures:
            try:
                stored.append(read_recording(file.path, input))
                files.append(file)
            except InputError as error:
                skips.add(str(error))
            advance(1)
    if not files:
        raise InputError(f"None of the recordings can be read. {skips.reasons[0]}")
    clips = list(_clips(files, [shape[1] for shape in stored.shapes], choice, input, skips))
    owners = [files[number] for number, _ in clips]
    signals = stacked(_Clips(stored, clips), np.float32 if input.rate else np.float64)
    label, targets = _labels(owners, collection)
    if groups:
        origins = text_digests(groups[file.path] for file in owners)
    else:
        origins = origins_of(files, [file_digest(file.path) for file in files])[[number for number, _ in clips]]

    signals, made = prepared(signals, input)
    made = made.model_copy(
        update={
            "channel_names": input.channel_names,
            "decimal": choice.decimal,
            "grouping": "group" if groups else None,
        }
    )
    arrays, rows = {INPUT: signals} | ({LABEL: targets} if label else {}), defaultdict[str, list[int]](list)
    for row, file in enumerate(owners):
        rows[file.split].append(row)
    paths = np.array([file.path for file in owners], object)
    splits = {name: Split(arrays, np.array(numbers), origins, files=paths) for name, numbers in rows.items()}
    return Dataset(splits, Fields(input=signal_field(signals.shape[1:], made.any_length, made.rate), label=label), made)


def prepared(signals: np.ndarray, input: Input) -> tuple[np.ndarray, Preparation]:
    """Returns padded signals as float32, and what a model must keep of them."""
    offsets = input.offsets if input.sample_type else offsets_for([signals])
    any_length = bool(input.rate or input.any_length or np.isnan(signals[:, 0, 0, -1]).any())
    made = Preparation(sample_type="signal", offsets=offsets, any_length=any_length or None, rate=input.rate)
    return as_numbers(signals, offsets=offsets), made


def with_signals(dataset: Dataset, made: Preparation) -> Dataset:
    """Says that the dataset's inputs are signals which were `prepared`."""
    field = signal_field(dataset.description.shape, made.any_length, made.rate)
    return replace(dataset, fields=dataset.fields.replaced(input=field), preparation=made)


class _Clips(Sequence[np.ndarray]):
    """Maps one recording at a time, since a process may have only so many."""

    def __init__(self, stored: ArrayFile, clips: list[tuple[int, slice]]) -> None:
        self._stored, self._clips = stored, clips

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, row: int) -> np.ndarray:  # type: ignore[override]
        number, steps = self._clips[row]
        return self._stored[number][:, steps]


def _common_rate(files: list[Picture]) -> int:
    """Takes the lowest. Otherwise only some sounds would have the high bands, and that might give their class away."""
    rates = {}
    for file in files:
        try:
            rates[sounds.rate_of(file.path)] = file.path
        except InputError:  # it is named when it is read
            continue
    rate = min(sounds.MAX_RATE, *rates) if rates else sounds.MAX_RATE
    if len(rates) > 1 and rate in rates:
        log.info(f"All sounds are resampled to {rate:,} Hz, the rate of {rates[rate]}. input.rate can say otherwise.")
    return rate


def _clips(
    files: list[Picture], lengths: list[int], choice: Selection, input: Input, skips: Skips
) -> Iterator[tuple[int, slice]]:
    """Yields each sample's recording and steps. A long recording of the background gives several."""
    is_background = np.array([file.label == (choice.background or BACKGROUND) for file in files])
    usual = int(np.quantile(np.compress(~is_background | is_background.all(), lengths), USUAL, method="lower"))
    longest = max(LONGEST * usual, (input.stated_size or (0, 0))[1])
    for number, (file, length) in enumerate(zip(files, lengths, strict=True)):
        if is_background[number] and length >= 2 * usual:
            starts = np.linspace(0, length - usual, min(MAX_PIECES, length // usual)).astype(int).tolist()
            yield from ((number, slice(start, start + usual)) for start in starts)
        elif length <= longest:
            yield number, slice(None)
        else:
            skips.add(
                f"{file.path} is {length / usual:.0f} times as long as most. Cut it, or set input.size=[1,{length}]."
            )


def _labels(files: list[Picture], collection: Collection) -> tuple[FieldType | None, np.ndarray]:
    if collection.are_values:
        values = np.array([file.label for file in files], np.float64)[:, None]
        offsets = offsets_for([values[:, :, None, None]])
        return ValuesField(count=1, offsets=offsets), (values - np.array(offsets or 0)).astype(np.float32)
    if not (classes := class_order(name for file in files for name in file.labels or [file.label] if name)):
        return None, np.zeros(0)
    if collection.has_class_sets:
        label = ClassSetField(classes=classes)
        return label, label.encode(file.labels or () for file in files)
    number_of = {name: number for number, name in enumerate(classes)}
    return ClassField(classes=classes), np.array([number_of[file.label or ""] for file in files], np.int32)
