"""Gives a stage the net's settings that it does not state, before either is checked."""

from typing import Any

from eblcli.config.document import YamlMap, is_null, origin_of, placed
from eblcli.config.options import spelling
from eblcli.data.source import Data


def with_defaults(stage: Any, net: dict[str, Any]) -> Any:
    """Returns the stage with the net's settings. Its keys win over the net's, and overrides over the file."""
    given = YamlMap({stage: None}) if isinstance(stage, str) else stage
    if not isinstance(given, dict):
        return stage
    result = placed(YamlMap(), origin_of(stage))
    for key, value in given.items():
        if spelling(key) == "data":
            value = _merged(net.get("data", {}), value, stage, Data.alternatives, depth=2)
        result[key] = {} if is_null(value) and spelling(key) == "bootstrap" else value
    key = next((key for key in given if spelling(key) == "train"), "train")
    result[key] = _merged(net.get("train", {}), given.get(key), stage)
    return result


def _merged(inherited: Any, stated: Any, stage: Any, exclusive: tuple[str, ...] = (), depth: int = 0) -> Any:
    """Merges two tables, and nested ones of one kind to `depth` levels. Of the `exclusive` keys, the last stays."""
    if is_null(stated) or not isinstance(stated, dict) or not isinstance(inherited, dict):
        return inherited if is_null(stated) else stated
    merged: dict[str, tuple[str, Any]] = {}
    for key, value in sorted([*inherited.items(), *stated.items()], key=lambda item: origin_of(item[0]).is_override):
        name = spelling(key)
        if name in exclusive and not is_null(value):
            merged = {other: pair for other, pair in merged.items() if other == name or other not in exclusive}
            if depth and name in merged:
                kinds = tuple(map(spelling, value)) if depth == 2 and isinstance(value, dict) else ()
                earlier = merged[name][1]
                if depth == 1 or (isinstance(earlier, dict) and kinds == tuple(map(spelling, earlier))):
                    value = _merged(earlier, value, stage, kinds, depth - 1)
        merged[name] = key, value
    return placed(YamlMap(merged.values()), origin_of(stage))
