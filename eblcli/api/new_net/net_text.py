"""Changes values in a net's YAML text, and keeps its layout and its comments."""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

SOURCE_LINE = re.compile(r"^  (generate|fetch):.*$", re.MULTILINE)
UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")  # which JSON would leave as it is
PLAIN_WORD = re.compile(r"(?!null$)[a-z][a-z0-9_./]*")


def with_data(text: str, path: str, keys: Mapping[str, Any]) -> str:
    """Returns the net with this `data.path` in place of its own source, and with further keys of `data`."""
    text = SOURCE_LINE.sub(lambda _: f"  path: {_quoted(path)}", text, count=1)
    return with_values(text, {f"data.{key}": value for key, value in keys.items()})


def with_opening(text: str, lines: list[str]) -> str:
    """Returns the net with these lines in place of the first line of its opening comment."""
    rest = text.partition("\n")[2] if text.startswith("#") else text
    return "".join(f"# {line}\n" for line in lines) + rest


def without_comments_on(text: str, word: str) -> str:
    """Drops the lines that are only a comment, and hold the word."""
    return re.sub(rf"^ *#.*{re.escape(word)}.*\n", "", text, flags=re.MULTILINE)


def with_values(text: str, values: Mapping[str, Any]) -> str:
    """Sets values by their dotted keys, as on the command line. Only a key's last part may be new."""
    for dotted, value in values.items():
        *parents, last = dotted.split(".")
        holder = yaml.compose(text)
        for key in parents:
            holder = holder and _child(holder, key)
        assert holder, dotted
        if old := _child(holder, last):
            text = _replaced(text, old, _written(value))
        else:
            text = _added(text, holder, f"{last}: {_written(value)}")
    return text


def _child(node: yaml.Node, key: str) -> yaml.Node | None:
    if isinstance(node, yaml.SequenceNode):
        return node.value[int(key)]
    return next((value for name, value in node.value if name.value == key), None)


def _end(node: yaml.Node) -> int:
    """Where the node's own text ends. A block's mark lies beyond the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark.index
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _replaced(text: str, old: yaml.Node, new: str) -> str:
    """A comment on the line goes too if it quotes either value, since it may no longer be true."""
    start, end = old.start_mark.index, _end(old)
    line, newline, rest = text[end:].partition("\n")
    if new != text[start:end] and any(value in line.partition("  #")[2] for value in (new, text[start:end])):
        line = line.partition("  #")[0].rstrip()
    return text[:start] + new + line + newline + rest


def _added(text: str, holder: yaml.Node, entry: str) -> str:
    """Puts a key after the first one of its section."""
    end = _end(holder.value[0][1])
    if getattr(holder, "flow_style", False):
        return f"{text[:end]}, {entry}{text[end:]}"
    is_top = holder.start_mark.column == 0  # comments at the end of a section stay with it
    end = holder.value[1][0].start_mark.index if is_top else text.index("\n", end) + 1
    return f"{text[:end]}{' ' * holder.start_mark.column}{entry}\n{text[end:]}"


def _written(value: Any) -> str:
    if isinstance(value, str):
        return value if PLAIN_WORD.fullmatch(value) else _quoted(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_written(key)}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    return json.dumps(value)


def _quoted(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))
