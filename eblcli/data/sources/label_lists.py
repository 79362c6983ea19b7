"""Tells whether the cells of a label column are lists of classes, and cuts them into their classes.

The name of one class may hold spaces or commas too. So those part a cell only if the whole column shows that they do.
"""

import ast
import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Literal

from eblcli.errors import InputError

from ..names import words
from ..selection import Selection

log = logging.getLogger(__name__)

Lists = dict[str, tuple[str, ...]]  # the classes in each different cell
Verdict = Literal["lists", "unclear", "names"]

SEPARATORS = {"semicolon": r"[;；\n]", "bar": r"\|", "comma": r"[,，、]", "space": r"\s"}
PLURAL_WORDS = {"labels", "tags", "classes", "categories", "genres", "attributes", "findings", "keywords", "ids"}
BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:set)?\((.*)\)", re.DOTALL)
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
FLAGS = {"1": True, "1.": True, "1.0": True, "true": True} | dict.fromkeys(["0", "0.", "0.0", "-1", "false"], False)
MOST = 0.8  # of the cells with several parts


def is_plural(heading: str) -> bool:
    return not PLURAL_WORDS.isdisjoint(words(heading))


def lists_in(places: Mapping[str, str], heading: str, choice: Selection, has_row_for_each_label: bool) -> Lists | None:
    """Returns the classes in each cell, or None if a cell is the name of one class.

    `places` says where each different cell first stands, for messages.
    """
    if choice.label_separator == "none" or not places:
        return None
    lists = _bracketed(places)
    if vectors := _vectors(lists or _cut(places, r"[\s,;|]")):
        return vectors
    if lists or any(BRACKETED.fullmatch(cell) and ":" in cell for cell in places):
        return lists
    if known := _of_known_classes(places, choice.known_classes):
        return known
    if choice.label_separator:
        return _cut(places, SEPARATORS[choice.label_separator])

    present = [name for name, pattern in SEPARATORS.items() if any(re.search(pattern, cell) for cell in places)]
    if not present or (has_row_for_each_label and present == ["space"]):
        return None
    separator, lists = present[0], _cut(places, SEPARATORS[present[0]])
    lists = _cut_at_commas_too(lists)
    is_asked = choice.task == "multi_label" and not has_row_for_each_label
    if separator == "space":
        verdict = _verdict_on_spaces(_Evidence(lists, choice.known_classes), is_plural(heading), is_asked)
    elif separator == "comma":
        verdict = "lists" if is_asked else _verdict_on_commas(_Evidence(lists, ()), is_plural(heading))
    else:
        verdict = "unclear" if present[:2] == ["semicolon", "bar"] else "lists"
    example = next(cell for cell in places if re.search(SEPARATORS[separator], cell))
    if verdict == "names" or (verdict == "unclear" and choice.task == "classification"):
        return None
    if choice.task == "classification":
        log.warning(f"{places[example]} looks like several labels, but task=classification makes it one class.")
        return None
    one_class = "label_separator=none" if choice.task else "task=classification"
    if verdict == "unclear":
        raise InputError(
            f"{places[example]} may be one class, or several labels parted by {separator}s. Set {one_class} if each "
            f"cell is one class, or else label_separator={separator}. Names with spaces need commas between them."
        )
    log.info(f"{places[example]} is read as labels parted by {separator}s. If it is one class, set {one_class}.")
    return lists


def _cut(cells: Collection[str], separator: str) -> Lists:
    return {cell: tuple(filter(None, map(_unquoted, re.split(separator, cell)))) for cell in cells}


def _cut_at_commas_too(lists: Lists) -> Lists:
    """A typist may change the separator. A comma between labels that occur elsewhere then parts them too."""
    labels = {label for items in lists.values() for label in items}
    pieces = {label: cut for label, cut in _cut(labels, SEPARATORS["comma"]).items() if labels.issuperset(cut)}
    return {cell: tuple(x for label in items for x in pieces.get(label, [label])) for cell, items in lists.items()}


def _unquoted(text: str) -> str:
    text = text.strip()
    if not QUOTED.fullmatch(text):
        return text
    if "\\" in text:
        with suppress(ValueError, SyntaxError):
            return str(json.loads(text) if text[0] == '"' else ast.literal_eval(text)).strip()
    return text[1:-1].strip()


def _bracketed(cells: Collection[str]) -> Lists | None:
    """Reads lists as Python, NumPy and JSON write them. Among them, a cell without brackets is one class."""
    insides = {cell: match[match.lastindex or 0] for cell in cells if (match := BRACKETED.fullmatch(cell))}
    if any(re.search(r"[:\[\]{}]", QUOTED.sub("", inside)) for inside in insides.values()):
        return None
    if len(insides) < len(cells) and not any(cell[0] == "[" and re.search("[,'\"]", cell) for cell in insides):
        return None
    lists: Lists = {cell: (cell,) for cell in cells}
    for cell, inside in insides.items():
        items = QUOTED.findall(inside) if re.match(r"\s*(u|np\.str_\()?['\"]", inside) else None
        items = items or re.split(r"[\s,;|]" if re.fullmatch(r"[-\d\s.,;|]+", inside) else "[,;|]", inside)
        lists[cell] = tuple(filter(None, map(_unquoted, items)))
    return lists


def _vectors(lists: Lists) -> Lists | None:
    """Reads lists of one length that hold only 0 and 1. Each place then stands for a class, which is its number."""
    lengths = {len(items) for items in lists.values()}
    if len(lengths) > 1 or max(lengths) < 2 or any(x.lower() not in FLAGS for items in lists.values() for x in items):
        return None
    return {cell: tuple(str(n) for n, x in enumerate(items) if FLAGS[x.lower()]) for cell, items in lists.items()}


def _of_known_classes(cells: Collection[str], known: frozenset[str]) -> Lists | None:
    """Cuts the cells in the way that gives only a trained model's classes, if there is one."""
    for separator in SEPARATORS.values() if known else ():
        lists = _cut(cells, separator) | {cell: (cell,) for cell in cells if cell in known}
        if all(known.issuperset(items) for items in lists.values()):
            return lists
    return None


class _Evidence:
    """Labels combine freely: they stand alone, or beside different others, and at different places in a list."""

    def __init__(self, lists: Lists, known: Collection[str]) -> None:
        distinct = set(lists.values())
        self.several = several = [items for items in distinct if len(items) > 1]
        self.alone = alone = {items[0] for items in distinct if len(items) == 1}.union(known)
        self.parts = parts = Counter(part for items in several for part in set(items))
        self.of_alone = [items for items in several if alone.issuperset(items)]
        self.of_shared = [items for items in several if all(part in alone or parts[part] > 1 for part in items)]
        self.do_places_vary = not {x for items in several for x in items[:-1]}.isdisjoint(x[-1] for x in several)
        self.do_lengths_vary = len(set(map(len, distinct))) > 1

    @property
    def are_mostly_shared(self) -> bool:
        return len(self.of_shared) >= MOST * len(self.several)

    @property
    def has_inseparable_words(self) -> bool:
        """Whether two words only ever occur side by side, as those of one name do."""
        pairs = Counter(pair for items in self.several for pair in set(pairwise(items)))
        return any(
            self.parts[first] == self.parts[second] == count and self.alone.isdisjoint((first, second))
            for (first, second), count in pairs.items()
        )


def _verdict_on_commas(evidence: _Evidence, has_plural_heading: bool) -> Verdict:
    """Names such as 'Smith, John' and 'tench, Tinca tinca' have parts that keep their places and never stand alone."""
    if not evidence.several or not evidence.alone.isdisjoint(evidence.parts):
        return "lists"
    if has_plural_heading and all(map(str.isdecimal, evidence.parts)):
        return "lists"
    if has_plural_heading and evidence.of_shared:
        return "lists" if evidence.do_places_vary else "unclear"
    return "unclear" if evidence.do_places_vary and evidence.are_mostly_shared else "names"


def _verdict_on_spaces(evidence: _Evidence, has_plural_heading: bool, is_asked: bool) -> Verdict:
    """'hot dog' beside 'dog' is a name, and 'spot mould' beside 'spot' and 'mould' is a list."""
    expects_lists, combined = has_plural_heading or is_asked, len(evidence.of_alone)
    if all(part.isdecimal() for part in evidence.parts) and (expects_lists or evidence.are_mostly_shared):
        return "lists"
    # One cell of two other cells, such as 'fire truck' among many classes, may be a coincidence.
    if combined == len(evidence.several) and (combined > 1 or evidence.alone <= evidence.parts.keys()):
        return "lists"
    do_combine = evidence.are_mostly_shared and (combined > 1 or evidence.do_places_vary)
    if do_combine and (expects_lists or combined > 2) and not evidence.has_inseparable_words:
        return "lists"
    is_odd = has_plural_heading and evidence.do_lengths_vary and evidence.of_shared
    return "unclear" if combined or do_combine or is_odd or is_asked else "names"
