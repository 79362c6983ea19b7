"""Writes results and notes. Names that come from users' files stay plain text wherever they go."""

import csv
import errno
import io
import json
import logging
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from eblcli.files import naming

if TYPE_CHECKING:
    from rich.console import Console

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
NUMBER = re.compile(r"[-+]?(?:[0-9]+|[0-9]*\.[0-9]+)")
AFTER_SEPARATOR = re.compile(r"(?<=[;\t\n])")

_outlives_reader = False


def printable(text: str) -> str:
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console  # slow to import, and a pipe does without it

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def wants_tables(as_json: bool) -> bool:
    return sys.stdout.isatty() and not as_json


def write_json(record: dict[str, Any], flush: bool = True) -> None:
    try:
        line = json.dumps(record, allow_nan=False)
    except ValueError:
        line = json.dumps(_finite(record))
    write_text(line, flush)


def write_text(text: str, flush: bool = True) -> None:
    with _writing_results():
        print(text, flush=flush)


@contextmanager
def _in_a_pipe() -> Iterator[None]:
    """Windows reports a reader that has left as an invalid argument."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


@contextmanager
def _writing_results() -> Iterator[None]:
    try:
        with naming(Path("stdout")), _in_a_pipe():
            yield
    except BrokenPipeError:
        if not _outlives_reader:
            raise
        discard(sys.stdout)


def flush_results() -> None:
    with _writing_results():
        sys.stdout.flush()


def outlive_reader() -> None:
    """For a command whose work is the files that it writes: if a reader such as `head` leaves, the work goes on."""
    global _outlives_reader
    _outlives_reader = True


def discard(stream: TextIO) -> None:
    """Sends all further output of a stream that has failed to nowhere, including what is in its buffer."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_csv(cells: Iterable[Any]) -> None:
    with _writing_results():
        csv.writer(sys.stdout, lineterminator="\n").writerow(map(_no_formula, cells))


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_no_formula, cells) for cells in rows)
    return text.getvalue()


def _no_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet that splits on semicolons or tabs ignores our quotes, and makes a cell of each piece.
    return "".join(f"'{piece}" if _is_formula(piece) else piece for piece in AFTER_SEPARATOR.split(printable(cell)))


def _is_formula(piece: str) -> bool:
    text = piece.rstrip(";\t\n")
    return (
        text.replace('"', "").lstrip().startswith(("=", "+", "-", "@")) and text != "-" and not NUMBER.fullmatch(text)
    )


def write_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None, names: int = 1
) -> None:
    """The first `names` columns are set left, and the rest right."""
    from rich import box
    from rich.table import Table

    table = Table(title=title and printable(title), box=box.SIMPLE_HEAD, title_justify="left", collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(printable(heading), justify="left" if index < names else "right", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    console().print(table)


def note(text: str) -> None:
    try:
        with _in_a_pipe():
            print(printable(text), file=sys.stderr, flush=True)
    except BrokenPipeError:
        discard(sys.stderr)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())
