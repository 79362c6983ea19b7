"""Turns the INPUT arguments of a command into samples, as they arrive."""

import io
import itertools
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from .arrays.conversion import fitted_signals, samples_of
from .arrays.encoding import encode
from .dataset import Arrays
from .fields import INPUT, LABEL, FieldType
from .fitting import Input
from .formats import video
from .formats.matrix import read_matrix
from .formats.numpy_files import read_npy, read_npz
from .formats.piped import JPEG, Pipe, is_picture_data
from .formats.sheet import Sheet
from .names import files_below, split_named_in, suffix_of
from .pictures import images
from .pictures.collection import UNSPLIT
from .pictures.opening import STDIN, ImageFile, Still, UnreadableImage, opened
from .pictures.survey import survey_of
from .recordings import archives, sheets, sounds
from .recordings.decoding import read_recording
from .recordings.padding import stacked
from .sources import arrays, svmlight, tables
from .sources.further_fields import arrays_of, fitted_field
from .sources.new_rows import Target, rows_to_answer, stated_answers

IMAGES_AT_ONCE, VIDEO_FRAMES_AT_ONCE = 256, 8  # the latter are held decoded


@dataclass(frozen=True)
class Query:
    """Fitted samples, from several image files or from the rows of one array."""

    samples: np.ndarray
    names: Sequence[str]
    stills: Sequence[Still] = ()  # if the samples are from pictures
    given: Arrays = field(default_factory=dict)  # the model's further fields, and the label if the rows state it

    def name(self, row: int) -> str:
        return self.names[row]

    def part(self, rows: slice) -> dict[str, np.ndarray]:
        """Returns these rows of every field's array."""
        return {name: array[rows] for name, array in {INPUT: self.samples, **self.given}.items()}

    def frame(self, row: int) -> int | None:
        return self.stills[row].frame if self.stills else None


@dataclass(frozen=True)
class ArrayQuery(Query):
    def name(self, row: int) -> str:
        return f"{self.names[0]}[{row}]"


def files_of(
    arguments: Sequence[str], stdin: io.BufferedReader, outputs: Sequence[Path] = (), recordings: Collection[str] = ()
) -> Iterator[list[Still]]:
    """Yields groups of files and frames that are ready together. A line of stdin is answered before the next is read.

    The `outputs` are folders that are left out where they lie inside an argument. With the suffixes of
    `recordings`, a folder stands for those.
    """
    for is_stdin, group in itertools.groupby(arguments, STDIN.__eq__):
        if not is_stdin:
            sets = [_expanded(Path(argument), outputs, recordings) for argument in group]  # before anything is written
            yield from _in_batches(itertools.chain.from_iterable(map(_stills, sets)))
        elif is_picture_data(stdin.peek(16)[:16]):
            yield from ([still] for still in _piped_stills(stdin))
        else:
            # On Windows, os.fsdecode fails on bytes that are not UTF-8, which cmd's `dir` may give.
            decoded = (line.decode(sys.getfilesystemencoding(), "surrogateescape") for line in stdin)
            lines = (line.rstrip("\r\n").removeprefix("\ufeff") for line in decoded)
            for line in filter(str.strip, lines):
                yield from _in_batches(_stills(_expanded(Path(line), outputs, recordings)))


def recording_suffixes(input: Input) -> Collection[str]:
    return sounds.SUFFIXES if input.rate else sheets.SUFFIXES if input.channel_names else ()


def _in_batches(stills: Iterator[Still]) -> Iterator[list[Still]]:
    for is_video, alike in itertools.groupby(stills, lambda still: bool(still.moment)):
        while batch := list(itertools.islice(alike, VIDEO_FRAMES_AT_ONCE if is_video else IMAGES_AT_ONCE)):
            yield batch


def stills_of(file: Path) -> Iterator[Still]:
    """Yields the frames of a file."""
    return _stills([file])


def _stills(files: Sequence[Path | bytes]) -> Iterator[Still]:
    """Yields every frame of the files of one argument. Its deep pictures are a set, which has one white."""
    company = None
    for number, file in enumerate(files):
        if isinstance(file, Path) and file.suffix.lower() in video.SUFFIXES and not file.is_dir():
            yield from _video_stills(file)
            continue
        frames, is_deep = _frames_and_depth(file)
        if is_deep and company is None and (frames > 1 or len(files) > 1):
            company = survey_of(files[number:]).levels
        for page in range(frames):
            yield Still(file, page, page if frames > 1 else None, company or ())


def _video_stills(file: Path) -> Iterator[Still]:
    count = 0
    try:
        for count, moment in enumerate(video.read_video(file), 1):
            yield Still(file, frame=count - 1, moment=moment)
        if not count:
            raise ValueError("it has no frames")
    except (ValueError, OSError) as error:
        yield Still(file, frame=count or None, failure=getattr(error, "strerror", None) or str(error))


def _frames_and_depth(file: Path | bytes) -> tuple[int, bool]:
    """Anything that is no picture counts as one frame, and is dealt with when it is read."""
    try:
        if isinstance(file, Path):
            if not file.is_file():  # a named pipe can be read only once
                return 1, False
            with file.open("rb") as stream:
                if stream.read(len(JPEG)) == JPEG:
                    return 1, False
        with opened(Still(file)) as source:
            return source.frames, source.is_deep
    except (OSError, UnreadableImage):
        return 1, False


def _piped_stills(stdin: io.BufferedReader) -> Iterator[Still]:
    """Numbers the pictures of a pipe, unless it holds only one."""
    stills = (still for content in Pipe(stdin) for still in _stills([content]))
    first_two = list(itertools.islice(stills, 2))
    for frame, still in enumerate(itertools.chain(first_two, stills)):
        yield replace(still, frame=frame) if len(first_two) > 1 else still


def _expanded(path: Path, outputs: Sequence[Path], recordings: Collection[str]) -> list[Path]:
    """A folder stands for its images, or if it has none for its videos. Else it stays, and is reported when read."""
    wanted = recordings or images.SUFFIXES | video.SUFFIXES
    found = [Path(x) for x in files_below(path) if suffix_of(x) in wanted] if path.is_dir() else []
    for inner in (folder.resolve() for folder in outputs if found and path.resolve() in folder.resolve().parents):
        found = [file for file in found if inner not in file.resolve().parents]
    return [file for file in found if file.suffix.lower() not in video.SUFFIXES] or found or [path]


def queries(
    groups: Iterable[Sequence[ImageFile]],
    input: Input,
    threads: int,
    further: Mapping[str, FieldType] | None = None,
    target: Target | None = None,
) -> Iterator[Query | InputError]:
    """A file that cannot be read yields its error, and the rest go on. `further` are fields that it must also have."""

    def load(file: ImageFile) -> Query | InputError:
        try:
            still = Still.of(file)
            return _query_with_fields(still, input, further) if further else _query(still, input, target)
        except OSError as error:
            return InputError(f"Cannot read {error.filename}: {error.strerror}.")
        except InputError as error:
            return error

    def kind(item: Query | InputError) -> object:
        return (item.samples.dtype.name, item.samples.shape[1:]) if type(item) is Query else id(item)

    with ThreadPoolExecutor(threads) as pool:
        for files in groups:
            for start in range(0, len(files), IMAGES_AT_ONCE):
                for _, alike in itertools.groupby(list(pool.map(load, files[start : start + IMAGES_AT_ONCE])), kind):
                    first, *others = alike
                    joined = [item for item in (first, *others) if isinstance(item, Query)]
                    if others:
                        samples = np.concatenate([query.samples for query in joined])
                        stills = [query.stills[0] for query in joined]
                        first = Query(samples, [still.name for still in stills], stills)
                    yield first


def _query(still: Still, input: Input, target: Target | None) -> Query:
    if isinstance(still.file, bytes):
        return Query(input.fit_image(still)[None], [still.name], [still])
    file = Path(still.file)
    if input.sample_type == "signal" and file.is_file() and (query := _of_recordings(still, file, input)):
        return query
    if input.columns and svmlight.is_svmlight(file):
        table = svmlight.read_lines(file).table(svmlight.feature_numbers(input.columns, file))
        return ArrayQuery(input.fit_array(encode(table, input.columns, input.columns), None), [str(file)])
    if file.suffix.lower() in tables.SUFFIXES:
        rows = rows_to_answer(file, input.columns, input.decimal)
        samples = input.fit_array(rows, None) if input.columns else samples_of(rows[:, :, 0, 0], input, str(file))
        answers = stated_answers(file, input.columns, input.decimal, target) if input.columns and target else None
        return ArrayQuery(samples, [str(file)], given={} if answers is None else {LABEL: answers[: len(samples)]})
    if file.is_dir():
        raise InputError(f"There are no {'recordings' if input.sample_type == 'signal' else 'images'} in {file}.")
    if file.suffix.lower() in sounds.SUFFIXES:
        raise InputError(f"{file} is a sound, and this model was not trained on sounds.")
    array = _array_in(file)
    if array is None:
        return Query(input.fit_image(still)[None], [still.name], [still])
    return ArrayQuery(samples_of(array, input, str(file)), [str(file)])


def _of_recordings(still: Still, file: Path, input: Input) -> Query | None:
    if file.suffix.lower() in recording_suffixes(input):
        signal = read_recording(str(file), input)
        return Query(fitted_signals(signal[None, :, None], input, still.name), [still.name], [still])
    if file.suffix.lower() == ".ts" or (archives.is_ucr(file) and not _has_rows_of(file, input)):
        return ArrayQuery(fitted_signals(stacked(archives.read_cases(file).signals), input, still.name), [still.name])
    return None


def _has_rows_of(file: Path, input: Input) -> bool:
    """Whether its rows are as long as the net's signals, and so have no label before them."""
    return not input.any_length and Sheet(file).width == math.prod(input.sample_shape)


def _query_with_fields(still: Still, input: Input, further: Mapping[str, FieldType]) -> Query:
    if isinstance(still.file, bytes) or Path(still.file).suffix.lower() != ".npz":
        raise InputError(
            f"{still.name}: the model also reads {', '.join(further)}. Give an .npz file with such arrays."
        )
    members = read_npz(Path(still.file))
    names = {name: arrays_of(name, members) for name in further}
    taken = {member for by_split in names.values() for member in by_split.values()}
    chosen = _inputs_among([member for member in members if member not in taken], Path(still.file))
    samples, given = samples_of(members[chosen], input, still.name), {}
    for name, kind in further.items():
        member = names[name].get(split_named_in(chosen) or UNSPLIT)
        if member is None:
            raise InputError(f"{still.name} has no array for the field '{name}' beside {chosen}.")
        given[name] = fitted_field(members[member], kind, len(samples), f"{member} in {still.name}")
    return ArrayQuery(samples, [still.name], given=given)


def _array_in(file: Path) -> np.ndarray | None:
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(".npy"):
        return read_npy(file)
    if name.endswith((".mat", "ubyte", ".idx")):
        return read_matrix(file)
    if not name.endswith(".npz"):
        return None
    members = read_npz(file)
    return members[_inputs_among(list(members), file)]


def _inputs_among(members: list[str], file: Path) -> str:
    inputs = [key for key in members if len(members) == 1 or arrays.role_of(key) == "inputs"]
    chosen = inputs if len(inputs) == 1 else [key for key in inputs if split_named_in(key) == "test"]
    if len(chosen) != 1:
        raise InputError(f"{file}: cannot tell which of {', '.join(members)} to answer. Name it x or x_test.")
    return chosen[0]
