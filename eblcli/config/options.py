"""The base of every section of a YAML file, and the types of value that sections share."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

import pydantic
from pydantic import BeforeValidator, Field
from pydantic.fields import FieldInfo
from pydantic_core import core_schema

from eblcli.errors import InputError, suggest

from .document import Origin, YamlMap, is_null, origin_of, placed

LARGEST = 1 << 24  # of any one size
OTHER_SPELLINGS = {"colour": "color", "gray": "grey", "normalise": "normalize", "optimiser": "optimizer"}
OTHER_SPELLINGS |= {"marginalise": "marginalize", "labeled": "labelled", "unlabeled": "unlabelled"}
OTHER_SPELLINGS |= {"centred": "centered", "binarise": "binarize"}


class Options(pydantic.BaseModel):
    """A table of typed keys. Keys and choices may be written in any letter case, and `null` means the default."""

    model_config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    alternatives: ClassVar[tuple[str, ...]] = ()  # at most one of these keys; an override replaces the file's
    hints: ClassVar[Mapping[str, str]] = {}  # the key that we have for one known from other tools

    _origin: Origin = pydantic.PrivateAttr(default_factory=Origin)
    _origins: dict[str, Origin] = pydantic.PrivateAttr(default_factory=dict)

    def error(self, message: str, key: str = "") -> InputError:
        """An error at this section's place in the file, or at one of its keys."""
        return self._origins.get(key, self._origin.child(key) if key else self._origin).error(message)

    def resolve(self) -> None:
        """Checks keys against each other, and fills in defaults that depend on other keys."""

    def plain(self) -> dict[str, Any]:
        """With every default written out, so that a stored copy does not change when a default does."""
        return self.model_dump(mode="json", exclude_none=True, by_alias=True)

    @classmethod
    def fields(cls) -> dict[str, FieldInfo]:
        """By the keys that users write."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _check(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        if isinstance(value, cls):
            return value
        origin = origin_of(value)
        if not isinstance(value, dict):
            raise origin.error(f"expected 'key: value' pairs, with keys among: {', '.join(cls.fields())}.")
        values, origins = cls._known_keys(value)
        try:
            options = validate(values)
        except pydantic.ValidationError as error:
            raise _explain(error.errors()[0], origin, origins) from None
        options._origin, options._origins = origin, origins
        options.resolve()
        return options

    @classmethod
    def _known_keys(cls, table: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Origin]]:
        values, origins, fields = dict[str, Any](), dict[str, Origin](), cls.fields()
        for key, value in table.items():
            name, origin = spelling(key), origin_of(key)
            if name not in fields:
                raise origin.error(cls._unknown(name))
            if name in origins and not origin.is_override:
                raise origin.error(f"given twice, on lines {origins[name].line} and {origin.line}. Keep one.")
            origins[name] = origin
            values.pop(name, None)
            if not is_null(value):
                is_choice = isinstance(value, str) and _is_choice(fields[name].annotation)
                values[name] = spelling(value) if is_choice else value
        *others, winner = [name for name in values if name in cls.alternatives] or [""]
        if others and not origins[winner].is_override:
            raise origins[winner].error(f"'{others[0]}' is given too. Keep one of: {', '.join(cls.alternatives)}.")
        return {name: value for name, value in values.items() if name not in others}, origins

    @classmethod
    def _unknown(cls, name: str) -> str:
        if ":" in name or "=" in name:
            return "write 'key: value', with a colon and a space."
        if name.isdecimal():
            return "a comma ends a value here. Write a decimal point, or put a list in [brackets]."
        if not cls.model_fields:
            return "there are no options here."
        for section, field in cls.model_fields.items():
            if name in getattr(field.annotation, "model_fields", ()):
                return f"unknown key. Did you mean '{section}.{name}'?"
        return f"unknown key. {suggest(cls.hints.get(name, name), cls.fields())}"


def spelling(word: str) -> str:
    word = word.strip().lower().replace("-", "_")
    return OTHER_SPELLINGS.get(word, word)


def _is_choice(annotation: Any) -> bool:
    return any(get_origin(part) is Literal for part in (annotation, *get_args(annotation)))


def _explain(problem: Any, section: Origin, origins: dict[str, Origin]) -> InputError:
    name, given = problem["loc"][0], problem["input"]
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return section.error(f"the key '{name}' is missing. Add it.")
    message = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    message = re.sub(r", unable to .*|valid ", "", message).replace("tuple", "list").replace("a integer", "an integer")
    message = re.sub(r"expected (?=greater|less)", "expected a number ", message)
    origin = origin_of(given) if origin_of(given).key else origins[name]
    return origin.error(f"{message}, not '{given}'." if isinstance(given, str) else f"{message}.")


class Kind(Options):
    """One of a family, written as its `name` alone or as {name: {options}}."""

    name: ClassVar[str]
    shorthand: ClassVar[str | None] = None  # the option that {name: value} sets


FAMILIES: dict[str, Mapping[str, type[Kind]]] = {}
FAMILY = "x-family"  # marks a field of that sort in a JSON Schema


def one_of(
    noun: str,
    kinds: Mapping[str, type[Kind]],
    advice: Mapping[str, str] | None = None,
    look_for: Callable[[str], None] = lambda _: None,
) -> Any:
    """The annotation for a field that holds one of `kinds`.

    `advice` answers names that we refuse. `look_for` gets each name first, and may add it to `kinds` or replace it.
    """
    FAMILIES[noun] = kinds

    def parse(value: Any) -> Kind:
        if isinstance(value, Kind):
            return value
        table = {value: None} if isinstance(value, str) else value
        if not isinstance(table, dict) or not table:
            raise origin_of(value).error(f"expected the name of a {noun}: {', '.join(kinds)}.")
        *others, name = [key for key in table if spelling(key) in kinds] or [next(iter(table))]
        look_for(spelling(name))
        if spelling(name) not in kinds:
            remedy = (advice or {}).get(spelling(name)) or suggest(name, kinds)
            raise origin_of(name).error(f"there is no {noun} '{name}'. {remedy}")
        if others and not origin_of(name).is_override:
            raise origin_of(name).error(f"'{others[0]}' and '{name}' are in one item. Give each its own.")
        kind, options = kinds[spelling(name)], table[name]
        if is_null(options):
            options = {}
        elif not isinstance(options, dict):
            if kind.shorthand is None:
                raise origin_of(name).error(f"options are written as {{{name}: {{key: value}}}}.")
            options = {kind.shorthand: options}
        elif kind.shorthand:  # `max_pool: 3`, to which an override added an option, is {3: nothing, option: value}
            bare = [key for key, item in options.items() if item is None and key not in kind.model_fields]
            options = dict((kind.shorthand, key) if key in bare else (key, item) for key, item in options.items())
        # Options beside the name, from shallow indentation or from `layers.0.kernel=3`, can only mean one thing.
        beside = {key: item for key, item in table.items() if spelling(key) not in kinds}
        options = {key: item for key, item in options.items() if key not in beside} | beside
        return kind.model_validate(placed(YamlMap(options), origin_of(name)))

    def write(kind: Kind) -> Any:
        return {kind.name: kind.plain()} if kind.plain() else kind.name

    serializer = core_schema.plain_serializer_function_ser_schema(write)
    return pydantic.GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(parse, serialization=serializer),
        lambda *_: {FAMILY: noun},
    )


def split_sizes(value: Any) -> Any:
    """Sizes may also be written as `5x5` or `5, 5`."""
    return re.split(r"\s*[x×,]\s*", value.strip().lower()) if isinstance(value, str) else value


def _both_ways(value: Any) -> Any:
    sizes = [value] if isinstance(value, int) else split_sizes(value)
    if not isinstance(sizes, list | tuple) or len(sizes) not in (1, 2):
        raise ValueError("expected a number or [rows, columns]")
    return sizes[0], sizes[-1]


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, int) else split_sizes(value)


def _listed(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _resolve(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    expanded = os.path.expanduser(value)  # noqa: PTH111 (pathlib's fails on a name such as ~old)
    return (origin_of(value).folder / expanded).resolve()


Count = Annotated[int, Field(ge=1, le=LARGEST)]
Index = Annotated[int, Field(ge=0, le=LARGEST)]
Seed = Annotated[int, Field(ge=0, lt=1 << 63)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
NonNegative = Annotated[float, Field(ge=0, le=1e30)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Size = Annotated[tuple[Count, Count], BeforeValidator(_both_ways)]
Margin = Annotated[tuple[Index, Index], BeforeValidator(_both_ways)]
Dimensions = Annotated[tuple[Count, ...], BeforeValidator(as_list), Field(min_length=1, max_length=3)]
Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
UserPath = Annotated[Path, BeforeValidator(_resolve)]
