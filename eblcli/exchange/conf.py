"""EBLearn's `.conf` language: assignments with ${references}. Commands and the environment are never consulted."""

import re
from pathlib import Path, PureWindowsPath

from eblcli.errors import InputError

REFERENCE = re.compile(r"\$\{([^${}]*)\}")
MAX_BYTES, MAX_CHARACTERS, MAX_DEPTH = 10_000_000, 100_000, 50


class Conf:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a .conf file may have at most {MAX_BYTES // 10**6} MB.")
        self._written: dict[str, str] = {}
        if "\0" in (text := path.read_text(encoding="utf-8-sig", errors="replace")):
            raise InputError(f"{path} is not UTF-8 text. If it is UTF-16, save it again as UTF-8.")
        for line in text.splitlines():
            name, equals, value = re.split("#|;;", line)[0].partition("=")
            if equals:
                self._written[name.strip()] = re.sub(r'(?<!\\)"', "", value.strip()).replace('\\"', '"')
        folder = f"{path.absolute().parent}/"
        self._written |= {"current_dir": folder, "root2": folder, "run_type": "detect"}
        self._expanded: dict[str, str] = {}

    def get(self, name: str, default: str = "") -> str:
        """An empty value means unset. Only the values that are asked for are expanded."""
        value = self._expand(name, ()).strip()
        if "`" in value:
            raise self.error(name, "holds a `command`, which ebl never runs. Write its result in its place")
        return value or default

    def numbers(self, name: str, default: str = "", count: int = 1) -> list[float]:
        """As in `5x5` or `1,2,1,2`."""
        try:
            values = [float(part) for part in re.split("[x,]", self.get(name, default)) if part.strip()]
        except ValueError:
            values = []
        if len(values) != count or not all(abs(value) < 1e9 for value in values):
            raise self.error(name, f"should be {count} number{'s' * (count > 1)}, and is '{self.get(name)}'")
        return values

    def sizes(self, name: str, default: str = "", count: int = 2) -> list[int]:
        return [int(value) for value in self.numbers(name, default, count)]

    def file(self, name: str) -> Path | None:
        """Where it says, or else beside the .conf, since such paths are often from another computer."""
        if not (written := self.get(name)):
            return None
        for path in (self.path.parent / written, self.path.with_name(PureWindowsPath(written).name or "?")):
            if path.is_file():
                return path
        raise self.error(name, f"names the file {written}, which is not there. Put it beside the .conf")

    def error(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {name} {problem}.")

    def _expand(self, name: str, within: tuple[str, ...]) -> str:
        if name in within:
            return ""
        if name not in self._expanded:
            value = self._written.get(name, "")
            while match := REFERENCE.search(value):
                if len(within) > MAX_DEPTH or len(value) > MAX_CHARACTERS:
                    raise self.error(name, f"expands beyond {MAX_DEPTH} levels or {MAX_CHARACTERS:,} characters")
                value = value[: match.start()] + self._expand(match[1], (*within, name)) + value[match.end() :]
            self._expanded[name] = value
        return self._expanded[name]
