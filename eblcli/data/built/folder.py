"""The built dataset: a folder of `.npy` arrays and a JSON manifest. `docs/formats.md` specifies it."""

import csv
import glob
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from PIL import Image

from eblcli import progress
from eblcli.errors import InputError
from eblcli.files import identity, lineage, naming

from ..dataset import SPLITS, Dataset, Split
from ..fields import LABEL, QUESTION, TOPIC, ClassField, Fields, array_name, field_for_shape, format_1
from ..formats.numpy_files import read_npy
from ..names import FORMAT_KEY, MANIFEST, files_below, has_our_manifest
from ..pictures.collection import UNSPLIT
from ..preparation import Preparation
from ..selection import Skips
from ..sources.coco import as_coco, read_coco, read_json
from ..storage import pieces

FORMAT = 2
BY_FILE_MANAGERS = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini", re.IGNORECASE)


def is_built(folder: Path) -> bool:
    if not folder.exists() and _previous(folder).is_dir():  # a build was killed between its two renames
        _previous(folder).rename(folder)
    return has_our_manifest(folder)


@contextmanager
def reserved(folder: Path, source: str, force: bool) -> Iterator[None]:
    """Refuses a folder that a build may not replace, and keeps other builds out of it until the block ends."""
    real = folder.resolve()
    lock = real.parent / f".{real.name}.lock"
    with naming(folder):
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(lock).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another process is building {folder}. Wait, or choose another --out.") from None
    with held:
        try:
            _require_replaceable(folder, source, force)
            for stale in real.parent.glob(f".{glob.escape(real.name)}.partial-*"):  # of builds that were killed
                shutil.rmtree(stale, ignore_errors=True)
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _require_replaceable(folder: Path, source: str | None, force: bool) -> None:
    """Only what a build wrote may be replaced, and without `force` only by a build from the same source."""
    if not is_built(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is not empty, and only a built dataset is ever replaced. Choose another --out.")
        return
    if source and Path(source).is_absolute() and identity(folder) in lineage(Path(source)):
        raise InputError(f"{folder} holds the source, which is never replaced. Choose another --out.")
    manifest = _manifest(folder)
    ours = {MANIFEST, *manifest.get("files", ())}
    found = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    if foreign := [name for name in found if name not in ours and not BY_FILE_MANAGERS.fullmatch(Path(name).name)]:
        raise InputError(f"{folder} holds {foreign[0]}, which ebl did not write. Move it, or choose another --out.")
    if manifest.get("source") != source and not force:
        earlier = manifest.get("source") or "a source that it does not record"
        raise InputError(f"{folder} was built from {earlier}. Choose another --out, or replace it with --force.")


@contextmanager
def _replacing(folder: Path, source: str | None, force: bool) -> Iterator[Path]:
    """Yields a new folder that takes the place of `folder` only if all goes well."""
    real = folder.resolve()
    aside = real.with_name(f".{real.name}.partial-{secrets.token_hex(4)}")
    try:
        with naming(folder):
            aside.mkdir()
            yield aside
            _require_replaceable(folder, source, force)
            shutil.rmtree(_previous(real), ignore_errors=True)
            if real.exists():
                real.rename(_previous(real))
            aside.rename(real)
            shutil.rmtree(_previous(real), ignore_errors=True)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def _previous(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.parent / f".{folder.name}.previous"


def write_built(dataset: Dataset, folder: Path, source: str | None = None, force: bool = False) -> None:
    """`source` is the absolute path of the data, or names its generator."""
    with _replacing(folder, source, force) as aside:
        fields = dataset.fields.in_arrays
        with progress.meter("Writing samples", len(fields) * sum(map(len, dataset.splits.values()))) as advance:
            for name, split in dataset.splits.items():
                for field in fields:
                    _write_rows(aside / f"{name}_{array_name(field)}.npy", split.arrays[field], split.rows, advance)
                if split.origins is not None:
                    _write_rows(aside / f"{name}_origins.npy", split.origins, split.rows, lambda _: None)
        write_scenes(dataset, aside)
        manifest = {
            FORMAT_KEY: FORMAT,
            "source": source,
            "fields": dataset.fields.plain(),
            "splits": {name: len(split) for name, split in dataset.splits.items()},
            "preparation": dataset.preparation.plain(),
            "skipped": dataset.skipped,
            "files": [Path(path).relative_to(aside).as_posix() for path in files_below(aside)],
        }
        (aside / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def write_images(dataset: Dataset, folder: Path, source: str | None = None, force: bool = False) -> None:
    """Plain files of generated pictures, in a layout that `dataset build` reads."""
    question, lines = dataset.fields.question, [["image", "question", "answer", "topic", "split"]]
    with _replacing(folder, source, force) as aside:
        write_scenes(dataset, aside)
        for name, split in ({} if dataset.scenes else dataset.splits).items():
            for row in split.rows:
                label = "".join(dataset.fields.classes[number] for number in split.targets[row].ravel())
                file, planes = (
                    Path("images", f"{name}-{row}.png") if question else Path(name, label, f"{row}.png"),
                    split.inputs[row],
                )
                (aside / file).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(planes.transpose(1, 2, 0) if question else planes[0]).save(aside / file)
                if question:
                    topic = dataset.fields.require(TOPIC, ClassField).classes[split.arrays[TOPIC][row]]
                    lines.append(
                        [file.as_posix(), f"{question.text(split.arrays[QUESTION][row])}?", label, topic, name]
                    )
        if question:
            with (aside / "questions.csv").open("w", encoding="utf-8", newline="") as sheet:
                csv.writer(sheet).writerows(lines)


def _write_rows(path: Path, array: np.ndarray, rows: np.ndarray, advance: progress.Advance) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": (len(rows), *array.shape[1:])}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces(rows, array[:1].nbytes):
            file.write(array[rows[piece]].tobytes())
            advance(len(rows[piece]))
        file.flush()
        os.fsync(file.fileno())


def write_scenes(dataset: Dataset, folder: Path) -> None:
    """Copies of the whole images, with a COCO file for each split, so that the folder stands alone."""
    objects = [name for name in dataset.fields.classes if name != dataset.fields.background]
    objects += sorted({box.label for scene in dataset.scenes for box in scene.boxes or ()} - set(objects))
    for name in dict.fromkeys(scene.split for scene in dataset.scenes):
        (folder / "images" / name).mkdir(parents=True)
        copies, taken = [], set()
        for number, scene in enumerate(scene for scene in dataset.scenes if scene.split == name):
            file = Path(scene.path).name
            prefix = f"{number}-" if file.lower() in taken else ""
            copy = f"images/{name}/{prefix}{file}"
            shutil.copyfile(scene.path, folder / copy)
            copies.append(replace(scene, path=copy))
            taken.add(file.lower())
        (folder / f"{name}_boxes.json").write_text(json.dumps(as_coco(copies, objects)), encoding="utf-8")


def read_built(folder: Path) -> Dataset:
    manifest = _manifest(folder)
    try:
        if manifest[FORMAT_KEY] == 1:
            fields = format_1.fields_from(manifest, field_for_shape(tuple(manifest["shape"])))
        else:
            fields = Fields.from_plain(manifest["fields"])
        if unknown := manifest["splits"].keys() - {*SPLITS, UNSPLIT}:
            raise KeyError(min(unknown))
        splits = {name: _split(folder, name, count, fields) for name, count in manifest["splits"].items()}
        preparation = Preparation.model_validate(manifest["preparation"])
        boxes = {name: folder / f"{name}_boxes.json" for name in splits if f"{name}_boxes.json" in manifest["files"]}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged, at {error}. Build the dataset again.") from None
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing. Copy the whole folder, or build the dataset again.") from None
    scenes = [replace(scene, path=str(folder / scene.path)) for scene in read_coco(boxes, None, Skips(True)).pictures]
    return Dataset(splits, fields, preparation, scenes, list(manifest.get("skipped", ())))


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = read_json(folder / MANIFEST)
    except InputError as error:
        raise InputError(f"{error} Build the dataset again; or if that file is your own, rename it.") from None
    version = manifest.get(FORMAT_KEY) if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{folder / MANIFEST} is damaged. Build the dataset again.")
    if version > FORMAT:
        raise InputError(f"{folder} has format {version}, and this ebl reads up to {FORMAT}. Upgrade ebl.")
    return manifest


def _split(folder: Path, name: str, count: int, fields: Fields) -> Split:
    arrays = {field: read_npy(folder / f"{name}_{array_name(field)}.npy") for field in fields.in_arrays}
    origins = read_npy(path) if (path := folder / f"{name}_origins.npy").exists() else None

    def is_sound(field: str) -> bool:
        return bool(count) and arrays[field].shape[:1] == (count,) and fields.in_arrays[field].holds(arrays[field])

    are_origins_sound = origins is None or (origins.shape, origins.dtype) == ((count,), np.uint64)
    has_blank_labels = bool(fields.classes) and is_sound(LABEL) and arrays[LABEL].min() < 0
    if not all(map(is_sound, arrays)) or not are_origins_sound or has_blank_labels:
        raise InputError(f"{folder}: the {name} arrays do not match the manifest. Build the dataset again.")
    return Split(arrays, np.arange(count), origins)
