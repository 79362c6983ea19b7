"""Reads YAML into tables, lists and text that remember where they were written.

Scalars stay text until a typed option asks for a number. So `1e-4` is a rate, and `no` or `010` can name a class.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from eblcli.errors import InputError

MAX_BYTES = 10_000_000  # and characters of text, with aliases expanded
MAX_VALUES = 500_000  # with aliases expanded
MAX_DEPTH = 40
MAX_KEY_SHOWN = 200  # characters of a dotted key in a message
# libyaml is many times as fast as PyYAML's own parser, but refuses `{full:}`, which people type. So it reads only
# documents that are longer than anyone types.
MAX_TYPED_BYTES = 50_000
FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class Origin:
    file: Path | None = None
    line: int = 0
    key: str = ""
    folder: Path = Path()  # what a relative path is relative to
    is_override: bool = False

    def child(self, key: object, line: int = 0) -> "Origin":
        dotted = f"{self.key}.{key}" if self.key else str(key)
        return Origin(self.file, line or self.line, dotted[-MAX_KEY_SHOWN:], self.folder, self.is_override)

    def at(self, line: int) -> "Origin":
        return self if line == self.line else replace(self, line=line)

    def error(self, message: str) -> InputError:
        place = "the command line" if self.is_override else f"{self.file}, line {self.line}" if self.file else ""
        return InputError(": ".join(filter(None, [place, self.key, message])))


class Text(str):
    origin = Origin()
    quoted = False


class YamlMap(dict[str, Any]):
    origin = Origin()


class Items(list[Any]):
    origin = Origin()


Value = TypeVar("Value", Text, YamlMap, Items)


def placed(value: Value, origin: Origin) -> Value:
    value.origin = origin
    return value


def origin_of(value: object) -> Origin:
    return value.origin if isinstance(value, Text | YamlMap | Items) else Origin()


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, Text) and not value.quoted and value.lower() in ("", "~", "null"))


def read(path: Path) -> YamlMap:
    origin = Origin(path, 1, folder=path.absolute().parent)
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a YAML file may have at most {MAX_BYTES // 10**6} MB.")
    document = parse(content, origin)
    if is_null(document):
        raise origin.error("the file is empty. `ebl new` writes one to start from.")
    if not isinstance(document, YamlMap):
        raise origin.error("expected lines of the form 'key: value', with a space after the colon.")
    return document


def parse(content: str | bytes, origin: Origin) -> Text | YamlMap | Items | None:
    loader = FAST_LOADER if len(content) > MAX_TYPED_BYTES else yaml.BaseLoader
    try:
        _require_within_limits(yaml.parse(content, loader), origin)
        node = yaml.compose(content, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise origin.at(line).error(_explain(error)) from None
    except (yaml.YAMLError, UnicodeError):
        raise origin.error("this is not UTF-8 text. Save it as UTF-8.") from None
    return _convert(node, origin) if node else None


@dataclass
class _Size:
    """What a value amounts to, with its aliases expanded."""

    values: int = 1
    characters: int = 0
    depth: int = 0


def _require_within_limits(events: Iterable[Any], origin: Origin) -> None:
    """Reads the document as a stream, so that it is refused as soon as it passes a limit, before anything is built."""
    anchors: dict[str | None, _Size] = {}
    unfinished: list[tuple[Any, _Size]] = []  # the lists and tables that have begun and not ended
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event, _Size()))
            if event.anchor:  # an alias inside its own anchor never ends
                anchors[event.anchor] = _Size(depth=MAX_DEPTH + 1)
            if len(unfinished) > MAX_DEPTH + 1:
                raise origin.at(unfinished[-1][0].start_mark.line + 1).error(
                    f"values are nested more than {MAX_DEPTH} deep."
                )
            continue
        if isinstance(event, yaml.ScalarEvent):
            size = _Size(1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, _Size())
        elif isinstance(event, yaml.CollectionEndEvent):
            event, size = unfinished.pop()
        else:
            continue
        if event.anchor:
            anchors[event.anchor] = size
        if unfinished:
            start, outer = unfinished[-1]
            outer.values += size.values
            outer.characters += size.characters
            outer.depth = max(outer.depth, size.depth + 1)
            if excess := _excess(outer):
                raise origin.at(start.start_mark.line + 1).error(
                    f"{excess}. Do aliases repeat without end?" if anchors else f"{excess}."
                )


def _excess(size: _Size) -> str | None:
    if size.depth > MAX_DEPTH:
        return f"values are nested more than {MAX_DEPTH} deep"
    if size.values > MAX_VALUES:
        return f"this holds more than {MAX_VALUES:,} values"
    if size.characters > MAX_BYTES:
        return f"this holds more than {MAX_BYTES:,} characters"
    return None


def _explain(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "YAML does not allow a tab here. Use spaces."
    if "escape" in str(error.problem):
        return "a backslash has a meaning within double quotes. Put a Windows path in single quotes, or in none."
    began = f" {error.context} from line {error.context_mark.line + 1}," if error.context and error.context_mark else ""
    return f"not valid YAML:{began} {error.problem}. Check the indentation, colons and brackets."


def _convert(node: yaml.Node, parent: Origin) -> Text | YamlMap | Items:
    origin = parent.at(node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        text = placed(Text(node.value), origin)
        text.quoted = bool(node.style)
        return text
    if isinstance(node, yaml.SequenceNode):
        return placed(
            Items(_convert(v, origin.child(i, v.start_mark.line + 1)) for i, v in enumerate(node.value)), origin
        )

    table, merged = placed(YamlMap(), origin), dict[str, Any]()
    for key_node, value_node in node.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise origin.error("a key must be a plain word.")
        key = placed(Text(key_node.value), origin.child(key_node.value, key_node.start_mark.line + 1))
        value = _convert(value_node, key.origin)
        sources: list[Any] = value if isinstance(value, Items) else [value]
        if key == "<<" and all(isinstance(source, YamlMap) for source in sources):
            for source in reversed(sources):  # the first wins
                merged.update(source)
        elif key in table:
            first = next(origin_of(other).line for other in table if other == key)
            raise key.origin.error(f"given twice, on lines {first} and {key.origin.line}. Keep one.")
        else:
            table[key] = value
    table.update({key: value for key, value in merged.items() if key not in table})
    return table


def dump(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
