"""A run folder. Every file is replaced in one step, and `last.safetensors` alone says how far the run has come."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

from eblcli.config import document
from eblcli.errors import InputError
from eblcli.files import write_atomically
from eblcli.model.file import BEST, LAST

from .recipe import Recipe

RUNS = Path("runs")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.net, self.metrics = folder / "net.yaml", folder / "metrics.jsonl"
        self.best, self.last = folder / BEST, folder / LAST

    @classmethod
    def create(cls, name: str) -> "Run":
        """runs/NAME, or the number after the highest in use."""
        RUNS.mkdir(exist_ok=True)
        for number in itertools.count(max(_numbered(name), default=0) + 1):
            folder = RUNS / (name if number == 1 else f"{name}-{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
        return cls(folder)

    @classmethod
    def latest(cls, name: str) -> "Run | None":
        folders = _numbered(name)
        return cls(folders[max(folders)]) if folders else None

    def require_unused(self) -> None:
        if self.last.exists():
            raise InputError(f"{self.folder} already holds a run. Continue it with --resume, or choose another --out.")
        for path in (self.net, self.metrics, self.best):
            if path.exists():
                raise InputError(f"A new run would overwrite {path}. Choose another --out.")

    def restart(self, recipe: Recipe, epochs_done: int) -> None:
        """Writes the net, and drops the metrics of epochs that the checkpoint does not include."""
        write_atomically(self.net, document.dump(recipe.plain()).encode())
        lines = self.metrics.read_bytes().splitlines(keepends=True) if self.metrics.exists() else []
        write_atomically(self.metrics, b"".join(lines[:epochs_done]))

    def record(self, metrics: dict[str, Any]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics) + "\n")


def _numbered(name: str) -> dict[int, Path]:
    pattern = re.compile(re.escape(name) + r"(?:-(\d+))?")
    matches = ((pattern.fullmatch(path.name), path) for path in RUNS.glob("*"))
    return {int(match[1] or 1): path for match, path in matches if match}
