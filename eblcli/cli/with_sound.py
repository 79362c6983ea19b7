"""The inputs of a model that takes a sound beside its input, of which a user may give either or both."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eblcli.data.fields import INPUT, SoundField
from eblcli.data.pictures.opening import Still
from eblcli.data.queries import Query, queries
from eblcli.data.recordings import sounds
from eblcli.errors import InputError
from eblcli.model.model import Model


def heard(model: Model, file: Path) -> np.ndarray:
    """Returns the array of the model's sound field, for one sample."""
    kind = model.fields.require(model.sound_field, SoundField)
    assert kind.rate
    sound = sounds.read_sound(file, kind.rate)[None, None]
    return kind.fitted(sound, kind.model_copy(update={"shape": sound.shape[1:]}), np.arange(1))


def queries_with_sound(
    groups: Iterable[Sequence[Still]], model: Model, sound: Path | None, threads: int
) -> Iterator[Query | InputError]:
    """A sound among the files is answered alone. Any other input goes with `sound`, or else is answered alone too."""
    name = model.sound_field
    beside = heard(model, sound) if sound else None
    for files in groups:
        for is_sound, alike in itertools.groupby(files, lambda file: Path(file.name).suffix.lower() in sounds.SUFFIXES):
            if is_sound:
                yield from (_alone(model, file) for file in alike)
                continue
            for query in queries([list(alike)], model.net.input, threads):
                if isinstance(query, Query):
                    given = model.blank(name, 1) if beside is None else beside
                    query = replace(query, given={name: np.broadcast_to(given, (len(query.samples), *given.shape[1:]))})
                yield query


def _alone(model: Model, file: Still) -> Query | InputError:
    try:
        return Query(model.blank(INPUT, 1), [file.name], [file], {model.sound_field: heard(model, Path(file.name))})
    except InputError as error:
        return error
