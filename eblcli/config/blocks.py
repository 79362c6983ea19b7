"""Replaces each use of a named block by the block's layers or nodes, with its arguments filled in.

This is substitution of whole values in a document, before its layers are checked. Nothing is evaluated.
"""

import re
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import Field

from eblcli.errors import suggest

from .document import Items, Origin, Text, YamlMap, is_null, origin_of, placed
from .options import Options, spelling

BLOCK, REPEAT, REQUIRED = "block", "repeat", "required"
MAX_NESTING = 6  # keeps the expanded net, which a run stores, within the depth of a YAML file
MAX_CHARACTERS = 1_000_000  # of keys and values in all uses together
NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


class Definition(Options):
    """A group of layers or nodes that is used like a layer, as in `NAME: {ARGUMENT: VALUE, repeat: 2}`."""

    alternatives = ("layers", "nodes")
    hints = {"args": "arguments", "parameters": "arguments", "params": "arguments"}

    arguments: dict[Any, Any] = Field(  # keys that are checked as `str` would forget their lines
        default_factory=dict, description="each name with its default, or with `required`; `$name` stands for its value"
    )
    layers: list[Any] | None = Field(None, min_length=1, description="applied in turn")
    nodes: dict[str, Any] | None = Field(
        None, min_length=1, description="they read the block's `input`, and the one that no other reads is its output"
    )

    def resolve(self) -> None:
        if not self.layers and not self.nodes:
            raise self.error("a block needs `layers` or `nodes`. Add one of them.")
        references = list(_references(self.body))
        declared = {spelling(name): name for name in self.arguments}
        for reference in references:
            if spelling(reference[1:]) not in declared:
                raise origin_of(reference).error(
                    f"this block has no argument '{reference[1:]}'. Write $name as a whole value, "
                    "and list the name under `arguments`."
                )
        used = {spelling(reference[1:]) for reference in references}
        for name, written in declared.items():
            if name == REPEAT:
                raise origin_of(written).error("every block takes `repeat` already. Choose another name.")
            if name not in used:
                raise origin_of(written).error(f"the block never uses this argument. Write ${name}, or remove it.")
        for reference in _references(self.arguments):
            raise origin_of(reference).error("a default cannot refer to an argument. Give a value, or `required`.")

    @property
    def body(self) -> dict[str, Any]:
        return {"layers": self.layers} if self.layers else {"nodes": self.nodes}


def read_definitions(table: Any, layer_names: Collection[str]) -> dict[str, Definition]:
    """Checks the value of the key `blocks`, and returns the definitions by name."""
    if not isinstance(table, dict):
        raise origin_of(table).error("expected the name of each block, with its `layers` or `nodes` below it.")
    definitions = {}
    for written, definition in table.items():
        name, origin = spelling(written), origin_of(written)
        if name in layer_names:
            raise origin.error(f"a layer has the name '{name}'. Choose another for this block.")
        if name in definitions:
            raise origin.error(f"two blocks have the name '{name}'. Rename one.")
        if not NAME.fullmatch(name):
            raise origin.error("a block's name begins with a letter, and has up to 64 letters, digits, _ and -.")
        definitions[name] = Definition.model_validate(definition)
    return definitions


class Expansion:
    """Rewrites the uses of blocks in one net. It leaves what is malformed for the layers and nodes to refuse."""

    def __init__(
        self, definitions: dict[str, Definition], layer_names: Collection[str], look_for: Callable[[str], None]
    ) -> None:
        """`look_for` gets an unknown name before it is refused, and may add it to `layer_names`."""
        self._definitions, self._layer_names, self._look_for = definitions, layer_names, look_for
        self._characters = 0
        self._uses: list[tuple[str, Origin]] = []  # those being expanded, the outermost first

    def of_section(self, section: Any) -> Any:
        """Returns a net, a node or a block, with the blocks in its `layers` and `nodes` expanded."""
        if not isinstance(section, dict):
            return section
        result = placed(YamlMap(section), origin_of(section))
        for key, value in section.items():
            if spelling(key) == "layers" and isinstance(value, list):
                result[key] = placed(Items(map(self._of_layer, value)), origin_of(value))
            elif spelling(key) == "nodes" and isinstance(value, dict):
                nodes = YamlMap({name: self.of_section(node) for name, node in value.items()})
                result[key] = placed(nodes, origin_of(value))
        return result

    def _of_layer(self, item: Any) -> Any:
        table = {item: None} if isinstance(item, str) else item
        if not isinstance(table, dict) or not table:
            return item
        for key in table:
            if spelling(key) in self._definitions:
                return self._of_use(key, table)
            if spelling(key) in self._layer_names:
                return item
        written = next(iter(table))
        self._look_for(spelling(written))
        if spelling(written) not in self._layer_names and get_close_matches(spelling(written), self._definitions):
            remedy = suggest(written, [*self._definitions, *self._layer_names])
            raise origin_of(written).error(f"there is no layer or block '{written}'. {remedy}")
        return item

    def _of_use(self, written: str, table: dict[str, Any]) -> YamlMap:
        name, origin = spelling(written), origin_of(written)
        outer = [outer_name for outer_name, _ in self._uses]
        if name in outer:
            chain = " → ".join([*outer[outer.index(name) :], name])
            raise origin.error(f"the block '{name}' uses itself: {chain}. To use a block several times, give `repeat`.")
        if len(outer) == MAX_NESTING:
            raise origin.error(f"blocks may be nested at most {MAX_NESTING} deep.")
        inside = {} if is_null(table[written]) else table[written]
        if not isinstance(inside, dict):
            raise origin.error(f"arguments are given by name, as in {{{written}: {{name: value}}}}.")
        beside = {key: value for key, value in table.items() if key != written}  # as from `layers.0.maps=8`
        arguments = self._arguments(name, [*inside.items(), *beside.items()], origin)

        self._uses.append((name, origin))
        block = self.of_section(self._filled(self._definitions[name].body, arguments))
        self._uses.pop()
        block["name"] = name
        if REPEAT in arguments:
            block[placed(Text(REPEAT), origin.child(REPEAT))] = arguments[REPEAT]
        return placed(YamlMap({placed(Text(BLOCK), origin): block}), origin)

    def _arguments(self, block: str, given: list[tuple[str, Any]], origin: Origin) -> dict[str, Any]:
        """Returns the value of each argument of one use, and of `repeat` if that is given."""
        defaults = {spelling(name): value for name, value in self._definitions[block].arguments.items()}
        stated: dict[str, Any] = {}
        for key, value in given:
            name = spelling(key)
            if name != REPEAT and name not in defaults:
                remedy = suggest(name, [*defaults, REPEAT])
                raise origin_of(key).error(f"the block '{block}' has no argument '{key}'. {remedy}")
            if name in stated and not origin_of(key).is_override:
                raise origin_of(key).error("given twice. Keep one.")
            stated[name] = value
        arguments = defaults | {name: value for name, value in stated.items() if not is_null(value)}
        for name, value in arguments.items():
            if _is_bare(value) and spelling(value) == REQUIRED:
                raise origin.error(f"the block '{block}' needs the argument '{name}'. Add it.")
        return arguments

    def _filled(self, value: Any, arguments: dict[str, Any] | None) -> Any:
        """Returns a copy with each `$name` replaced. An argument's value is copied too, so that it is counted."""
        if arguments is not None and _is_reference(value):
            return self._filled(arguments[spelling(value[1:])], None)
        self._characters += 1 + (len(value) if isinstance(value, str) else 0)
        if self._characters > MAX_CHARACTERS:
            _, outermost = self._uses[0]
            raise outermost.error(f"the blocks expand to more than {MAX_CHARACTERS:,} characters. Use fewer of them.")
        if isinstance(value, dict):
            pairs = {self._filled(key, None): self._filled(item, arguments) for key, item in value.items()}
            return placed(YamlMap(pairs), origin_of(value))
        if isinstance(value, list):
            return placed(Items(self._filled(item, arguments) for item in value), origin_of(value))
        return value


def _is_bare(value: Any) -> bool:
    """Says whether the value is text without quotes. Quoted text has no special meaning."""
    return isinstance(value, str) and not (isinstance(value, Text) and value.quoted)


def _is_reference(value: Any) -> bool:
    return _is_bare(value) and value.startswith("$")


def _references(value: Any) -> Iterator[str]:
    """Yields each `$name` within a value."""
    if _is_reference(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)
