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


def parse(content: str | bytes, origin: Origin) -> Text | Table | Items | None:
    try:
        node = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise replace(origin, line=line).error(_explain(error)) from None
    except yaml.YAMLError:
        raise origin.error("this is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise origin.error(f"values are nested more than {MOST_DEPTH} deep.") from None
    if node and _expanded_size(node, 0, {}) > MOST_VALUES:
        raise origin.error(f"more than {MOST_VALUES:,} values or {MOST_DEPTH} levels. Do aliases repeat without end?")
    return _convert(node, origin) if node else None


def _expanded_size(node: yaml.Node, depth: int, known: dict[tuple[int, int], int]) -> int:
    """Counts what an alias stands for without expanding it. Too deep counts as too many."""
    if depth > MOST_DEPTH or isinstance(node, yaml.ScalarNode):
        return 1 + MOST_VALUES * (depth > MOST_DEPTH)
    if (id(node), depth) not in known:
        inner = node.value if isinstance(node, yaml.SequenceNode) else [value for _, value in node.value]
        known[id(node), depth] = 1 + sum(_expanded_size(value, depth + 1, known) for value in inner)
    return known[id(node), depth]


def _explain(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "YAML does not allow a tab here. Use spaces."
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
        if key == "<<" and isinstance(value, Table):
            merged |= value
        elif key in table:
            first = next(origin_of(other).line for other in table if other == key)
            raise key.origin.error(f"given twice, on lines {first} and {key.origin.line}. Keep one.")
        else:
            table[key] = value
    table.update({key: value for key, value in merged.items() if key not in table})
    return table


def dump(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
