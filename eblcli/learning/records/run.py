"""A run folder. Every file is replaced in one step, and `last.safetensors` alone says how far the run has come."""

import itertools
import json
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import filelock

from eblcli.config import document
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.files import naming, remove_partial_files, write_atomically
from eblcli.model import file
from eblcli.model.file import BEST, LAST

from ..recipes.recipe import Recipe

RUNS = Path("runs")
VALIDATION = "validation_"  # begins the keys of an epoch's measures on that data


class Run:
    """Of several ranks, only the leader writes."""

    def __init__(self, folder: Path, ranks: Ranks = ALONE) -> None:
        self.folder, self.ranks, self._writes = folder, ranks, ranks.rank == 0
        self.net, self.metrics = folder / "net.yaml", folder / "metrics.jsonl"
        self.best, self.last = folder / BEST, folder / LAST
        self.arrays = folder / "data.npz"  # if a program gave the data

    @classmethod
    def create(cls, name: str, ranks: Ranks = ALONE) -> "Run":
        """Creates the folder runs/NAME, or one with the number after the highest in use."""
        return cls(ranks.broadcast(_new_folder(name) if ranks.rank == 0 else RUNS), ranks)

    @classmethod
    def latest(cls, name: str, ranks: Ranks = ALONE) -> "Run | None":
        folders = ranks.broadcast(_numbered(name))
        return cls(folders[max(folders)], ranks) if folders else None

    def claim(self) -> ExitStack:
        """Keeps other processes out, until a `with` block over the result ends, or this process does."""
        claim = ExitStack()
        if self._writes:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                claim.enter_context(filelock.FileLock(self.folder / ".lock", timeout=0, thread_local=False))
            except filelock.Timeout:
                advice = "Wait, or choose another --out."
                raise InputError(f"Another process is writing to {self.folder}. {advice}") from None
            remove_partial_files(self.folder)
        return claim

    def remove(self) -> None:
        """Removes the run's own files, if the folder holds a run. The checkpoint, which shows that, goes last."""
        if self._writes and self.last.exists():
            for path in (self.best, self.metrics, self.net, self.last):
                path.unlink(missing_ok=True)

    def require_unused(self) -> None:
        if self._writes and self.last.exists():
            raise InputError(f"{self.folder} already holds a run. Add --resume or --force, or choose another --out.")
        for path in (self.net, self.metrics, self.best):
            if self._writes and path.exists():
                raise InputError(f"A new run would overwrite {path}. Choose another --out.")

    def restart(self, recipe: Recipe, epochs_done: int) -> None:
        """Writes the net, and drops the metrics of epochs that are cut short or not in the checkpoint."""
        if self._writes:
            write_atomically(self.net, document.dump(recipe.plain()).encode())
            lines = self.metrics.read_bytes().splitlines(keepends=True) if self.metrics.exists() else []
            write_atomically(self.metrics, b"".join(line for line in lines[:epochs_done] if line.endswith(b"\n")))
        self.ranks.broadcast(None)  # the others may read them next

    def save(self, stored: file.Stored, path: Path) -> None:
        if self._writes:
            file.save(stored, path)

    def record(self, metrics: dict[str, Any]) -> None:
        if self._writes:
            with naming(self.metrics), self.metrics.open("a", encoding="utf-8") as lines:
                lines.write(json.dumps(metrics) + "\n")

    def history(self) -> list[dict[str, Any]]:
        """Returns each epoch's metrics. A line that is still being written is left out."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        with suppress(ValueError, TypeError, KeyError):
            history = [dict(json.loads(line)) for line in lines if line.strip()]
            if all(map(_is_whole, history)):
                return history
        raise InputError(f"{self.metrics} is damaged: each line should be a JSON object of an epoch's metrics.")


def metrics_of(history: list[dict[str, Any]], epoch: int) -> dict[str, Any]:
    """Returns an epoch's metrics, which are empty if its line is lost."""
    return next((line for line in history if line["epoch"] == epoch), {})


def validation_measures(metrics: dict[str, Any]) -> dict[str, float]:
    """Returns the validation measures among an epoch's metrics, by the names that `ebl eval` gives them."""
    return {key.removeprefix(VALIDATION): value for key, value in metrics.items() if key.startswith(VALIDATION)}


def _is_whole(metrics: dict[str, Any]) -> bool:
    measures = validation_measures(metrics)
    numbers = [metrics["epoch"], *measures.values()]
    return all(isinstance(number, int | float) for number in numbers) and (not measures or "loss" in measures)


def _new_folder(name: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    for number in itertools.count(max(_numbered(name), default=0) + 1):
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


def _numbered(name: str) -> dict[int, Path]:
    pattern = re.compile(re.escape(name) + r"(?:-(\d+))?")
    matches = ((pattern.fullmatch(path.name), path) for path in RUNS.glob("*"))
    return {int(match[1] or 1): path for match, path in matches if match}
