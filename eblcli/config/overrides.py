"""Applies `dotted.key=value` from the command line to a document."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from eblcli.errors import InputError

from .document import Items, Origin, Text, YamlMap, is_null, parse, placed
from .options import spelling


def override(document: YamlMap, assignment: str, folder: Path) -> None:
    """`folder` is the working folder in which the assignment was typed."""
    dotted, equals, written = assignment.partition("=")
    *parents, last = keys = dotted.strip().split(".")
    if not equals or not all(keys):
        raise InputError(f"'{assignment}' is not of the form KEY=VALUE, such as train.epochs=3.")

    origin = Origin(folder=folder, is_override=True)
    holder: YamlMap | Items = document
    for key in parents:
        origin = origin.child(key)
        inner = _take(holder, key, origin)
        if not isinstance(inner, YamlMap | Items):  # a bare name, such as `hinge`, gains options
            inner = placed(YamlMap({} if is_null(inner) else {inner: None}), origin)
        _set(holder, key, inner, origin)
        holder = inner

    origin = origin.child(last)
    written = written.strip()
    # Anything else is taken as it stands, so that a path may hold '#' or ': '.
    value = parse(written, origin) if written.startswith(("[", "{", "'", '"')) else placed(Text(written), origin)
    _set(holder, last, value, origin)


def from_assignments(assignments: Iterable[str], document: YamlMap | None = None) -> YamlMap:
    """The document, or an empty one, with assignments that were typed in the working folder."""
    document = placed(YamlMap(), Origin(is_override=True)) if document is None else document
    for assignment in assignments:
        override(document, assignment, Path.cwd())
    return document


def _take(holder: YamlMap | Items, key: str, origin: Origin) -> Any:
    """The section that the key leads into. A table gives it up, in whichever spelling it has the key."""
    if isinstance(holder, Items):
        return holder[_index(holder, key, origin)]
    sections = [holder.pop(name) for name in list(holder) if spelling(name) == spelling(key)]
    return sections[-1] if sections else None


def _set(holder: YamlMap | Items, key: str, value: Any, origin: Origin) -> None:
    if isinstance(holder, Items):
        holder[_index(holder, key, origin)] = value
        return
    holder.pop(key, None)  # only as it is spelt, since `Cat` and `CAT` may be two classes to rename
    holder[placed(Text(key), origin)] = value  # last, which is how it wins over other spellings and alternatives


def _index(items: Items, key: str, origin: Origin) -> int:
    if not key.isdecimal() or int(key) >= len(items):
        raise origin.error(f"this is a list, with items numbered from 0 to {len(items) - 1}.")
    return int(key)
