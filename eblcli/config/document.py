"""Reads YAML into tables, lists and text that remember where they were written.

Scalars stay text until a typed option asks for a number. So `1e-4` is a rate, and `no` or `010` can name a class.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from eblcli.errors import InputError

MOST_BYTES = 10_000_000
MOST_VALUES = 500_000  # with aliases expanded
MOST_DEPTH = 40


@dataclass(frozen=True)
class Origin:
    file: Path | None = None
    line: int = 0
    key: str = ""
    folder: Path = Path()  # what a relative path is relative to
    is_override: bool = False

    def child(self, key: object) -> "Origin":
        return replace(self, key=f"{self.key}.{key}" if self.key else str(key))

    def error(self, message: str) -> InputError:
        place = "the command line" if self.is_override else f"{self.file}, line {self.line}" if self.file else ""
        return InputError(": ".join(filter(None, [place, self.key, message])))


class Text(str):
    origin = Origin()
    quoted = False


class Table(dict[str, Any]):
    origin = Origin()


class Items(list[Any]):
    origin = Origin()


Value = TypeVar("Value", Text, Table, Items)


def placed(value: Value, origin: Origin) -> Value:
    value.origin = origin
    return value


def origin_of(value: object) -> Origin:
    return value.origin if isinstance(value, Text | Table | Items) else Origin()


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, Text) and not value.quoted and value.lower() in ("", "~", "null"))


def read(path: Path) -> Table:
    origin = Origin(path, 1, folder=path.absolute().parent)
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: a YAML file may have at most {MOST_BYTES // 10**6} MB.")
    document = parse(content, origin)
    if is_null(document):
        raise origin.error("the file is empty. `ebl new` writes one to start from.")
    if not isinstance(document, Table):
        raise origin.error("expected lines of the form 'key: value', with a space after the colon.")
    return document


class _Loader(yaml.BaseLoader):
    """Stops at deep nesting, long before Python's stack does."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.depth > MOST_DEPTH:
            raise _OverLimit(parent, f"values are nested more than {MOST_DEPTH} deep.")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _OverLimit(Exception):
    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(message)
        self.line = node.start_mark.line + 1


def parse(content: str | bytes, origin: Origin) -> Text | Table | Items | None:
    try:
        if not (node := yaml.compose(content, _Loader)):
            return None
        _expanded_size(node, 0, {})
    except _OverLimit as error:
        raise replace(origin, line=error.line).error(str(error)) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise replace(origin, line=line).error(_explain(error)) from None
    except yaml.YAMLError:
        raise origin.error("this is not UTF-8 text. Save it as UTF-8.") from None
    return _convert(node, origin)


def _expanded_size(node: yaml.Node, depth: int, known: dict[tuple[int, int], int]) -> int:
    """Counts what an alias stands for without expanding it, and refuses the first node that is over a limit."""
    if depth > MOST_DEPTH:
        raise _OverLimit(node, f"values are nested more than {MOST_DEPTH} deep. Do aliases repeat without end?")
    if isinstance(node, yaml.ScalarNode):
        return 1
    if (id(node), depth) not in known:
        inner = node.value if isinstance(node, yaml.SequenceNode) else [value for _, value in node.value]
        known[id(node), depth] = 1 + sum(_expanded_size(value, depth + 1, known) for value in inner)
    if known[id(node), depth] > MOST_VALUES:
        raise _OverLimit(node, f"this holds more than {MOST_VALUES:,} values. Do aliases repeat without end?")
    return known[id(node), depth]


def _explain(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "YAML does not allow a tab here. Use spaces."
    if "escape" in str(error.problem):
        return "a backslash has a meaning within double quotes. Put a Windows path in single quotes, or in none."
    began = f" {error.context} from line {error.context_mark.line + 1}," if error.context and error.context_mark else ""
    return f"not valid YAML:{began} {error.problem}. Check the indentation, colons and brackets."


def _convert(node: yaml.Node, parent: Origin) -> Text | Table | Items:
    origin = replace(parent, line=node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        text = placed(Text(node.value), origin)
        text.quoted = bool(node.style)
        return text
    if isinstance(node, yaml.SequenceNode):
        return placed(Items(_convert(v, origin.child(i)) for i, v in enumerate(node.value)), origin)

    table, merged = placed(Table(), origin), dict[str, Any]()
    for key_node, value_node in node.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise origin.error("a key must be a plain word.")
        key = placed(Text(key_node.value), replace(origin.child(key_node.value), line=key_node.start_mark.line + 1))
        value = _convert(value_node, key.origin)
        sources: list[Any] = value if isinstance(value, Items) else [value]
        if key == "<<" and all(isinstance(source, Table) for source in sources):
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
