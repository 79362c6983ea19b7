"""Classes and groups in the names of recordings, such as 7_jackson_32.wav, whose parts are like a table's columns."""

import logging
import re
from collections.abc import Sequence

from eblcli.errors import InputError

from ..names import SPLIT_WORDS, stem_of

log = logging.getLogger(__name__)

SEPARATORS = re.compile(r"[-_. ()]+")


def name_parts(paths: Sequence[str]) -> list[list[str]]:
    """Returns the parts of each name. One without separators is cut where its last number begins."""
    parts = [[part for part in SEPARATORS.split(stem_of(path)) if part] for path in paths]
    return [re.findall(r".*\D(?=\d+$)|.+", own[0]) if len(own) == 1 else own for own in parts]


def part_of_names(paths: Sequence[str], number: str, key: str) -> list[str]:
    """Returns each name's part of this number, from 1."""
    if not number.isdecimal() or not int(number):
        raise InputError(f"There is no list with a column '{number}'. Give `{key}` the number of a part of the names.")
    parts = name_parts(paths)
    for path, own in zip(paths, parts, strict=True):
        if len(own) < int(number):
            raise InputError(f"The name of {path} has no part {number}, only: {', '.join(own)}.")
    return [own[int(number) - 1] for own in parts]


def classes_in_names(paths: Sequence[str]) -> list[str] | None:
    """Returns the first part that varies and repeats. A number at the end is taken to count the recordings."""
    parts = name_parts(paths)
    columns = list(zip(*parts, strict=False))
    likely = {
        number: column
        for number, column in enumerate(columns, 1)
        if 2 <= len(set(column)) <= len(paths) / 2 and not {name.lower() for name in column} <= SPLIT_WORDS.keys()
    }
    is_last_a_count = all(own and own[-1].isdecimal() for own in parts)
    if not likely or (is_last_a_count and min(likely) == max(map(len, parts))):
        return None
    (number, column), *others = likely.items()
    advice = f" To take part {' or '.join(str(other) for other, _ in others)}, add target=NUMBER." if others else ""
    log.info(f"Classes are taken from part {number} of the names: {', '.join(sorted(set(column))[:10])}.{advice}")
    return list(column)
