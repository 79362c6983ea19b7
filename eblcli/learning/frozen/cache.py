"""Keeps features on disk, in a mapped file for each frozen net. `docs/formats.md` specifies the files.

A file only ever grows at its end, and each record has a checksum. So processes may share it, and a record that a
killed one left unfinished counts as missing.
"""

import errno
import logging
import math
import os
import shutil
import weakref
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

import filelock
import numpy as np

from eblcli.engine.resources import free_memory
from eblcli.errors import InputError
from eblcli.files import cache_folder

log = logging.getLogger(__name__)

KEY_BYTES, SUFFIX = 16, ".features"
LIMIT_VARIABLE, DEFAULT_GIGABYTES = "EBL_FEATURE_CACHE_GB", 5
FREE_BYTES = 1 << 30  # left on the disk, so that the run itself can still be saved
MAX_BYTES_IN_MEMORY = 1 << 29  # of the features that the disk does not take
LOCK_SECONDS = 20


class FeatureCache:
    """Maps keys to rows of `width` floats. What does not fit on the disk stays in memory, as far as it fits there."""

    def __init__(self, name: str, width: int) -> None:
        self._path, self._limit = cache_folder() / "features" / f"{name}{SUFFIX}", _limit()
        self._record = np.dtype([("key", f"V{KEY_BYTES}"), ("checksum", "<u4"), ("values", "<f4", (width,))])
        self._in_memory: dict[bytes, np.ndarray] = {}
        self._open()

    def _open(self) -> None:
        self._file: BinaryIO | None = None
        self._records = np.zeros(0, self._record)
        self._places: dict[bytes, int] = {}
        self._checked: set[int] = set()
        self._is_writable = bool(self._limit)
        if not self._limit:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._file = self._path.open("a+b", buffering=0)
            os.utime(self._path)  # the files that were used longest ago are removed first
        except OSError:
            with suppress(OSError):
                self._file = self._file or self._path.open("rb")
        if self._file:
            weakref.finalize(self, self._file.close)
            self._map()

    def _map(self) -> None:
        """Takes in the records that any process has added since the last call."""
        assert self._file
        known, count = len(self._records), os.fstat(self._file.fileno()).st_size // self._record.itemsize
        if count > known:
            self._records = np.asarray(np.memmap(self._file, self._record, "r", shape=(count,)))
            self._places.update(zip(self._records["key"][known:].tolist(), range(known, count), strict=True))

    def get(self, key: bytes) -> np.ndarray | None:
        if (place := self._places.get(key)) is None:
            return self._in_memory.get(key)
        values = self._records["values"][place]
        if place not in self._checked and _checksum(key, values) != self._records["checksum"][place]:
            del self._places[key]
            return self._in_memory.get(key)
        self._checked.add(place)
        return values

    def expect(self, keys: Collection[bytes]) -> None:
        """Starts the file anew if it is mostly of other samples, and these would take it past the limit."""
        kept = sum(key in self._places for key in keys)
        is_too_full = (len(self._records) + len(keys) - kept) * self._record.itemsize > self._limit
        if is_too_full and kept < len(keys) and 2 * kept < len(self._records):
            assert self._file
            self._records = np.zeros(0, self._record)  # Windows deletes no file that is mapped or open
            self._file.close()
            with suppress(OSError):
                self._path.unlink()
            self._open()

    def add(self, keys: Sequence[bytes], values: np.ndarray) -> bool:
        """Keeps a row of values for each key, and says whether there was room."""
        if self._is_writable:
            try:
                self._append(keys, values)
                return True
            except OSError as error:
                self._is_writable = False
                _warn_once(f"Features cannot be kept in {self._path.parent}: {error.strerror or 'it is locked'}.")
        if (len(self._in_memory) + len(keys)) * values[0].nbytes > min(MAX_BYTES_IN_MEMORY, free_memory() // 2):
            return False
        self._in_memory.update(zip(keys, values, strict=True))
        return True

    def _append(self, keys: Sequence[bytes], values: np.ndarray) -> None:
        if not self._file or not self._file.writable():
            raise OSError(errno.EACCES, "it is not writable. Set EBL_CACHE to a folder that is")
        with filelock.FileLock(self._path.with_name(".lock"), timeout=LOCK_SECONDS):
            self._map()
            new = [(key, row) for key, row in zip(keys, values, strict=True) if self.get(key) is None]
            records = np.array([(key, _checksum(key, row), row) for key, row in new], self._record)
            unfinished = -os.fstat(self._file.fileno()).st_size % self._record.itemsize
            content = bytes(unfinished) + records.tobytes()
            self._make_room(len(content))
            if self._file.write(content) != len(content):
                raise OSError(errno.ENOSPC, "the disk is full")
        self._map()

    def _make_room(self, needed: int) -> None:
        """Removes the other files that were used longest ago, until the folder stays within its limit."""
        assert self._file
        needed_in_all = os.fstat(self._file.fileno()).st_size + needed
        if needed_in_all > self._limit:
            raise OSError(errno.EFBIG, f"they need over {self._limit / 1e9:g} GB. Raise {LIMIT_VARIABLE}")
        others: dict[Path, os.stat_result] = {}
        for path in set(self._path.parent.glob(f"*{SUFFIX}")) - {self._path}:
            with suppress(FileNotFoundError):
                others[path] = path.stat()
        excess = needed_in_all + sum(status.st_size for status in others.values()) - self._limit
        for path in sorted(others, key=lambda path: others[path].st_mtime_ns):
            if excess > 0:
                with suppress(PermissionError):  # on Windows, a file that is in use stays
                    path.unlink(missing_ok=True)
                    excess -= others[path].st_size
        if excess > 0:
            raise OSError(errno.EFBIG, f"other features are in use, and leave no room. Raise {LIMIT_VARIABLE}")
        if shutil.disk_usage(self._path.parent).free < needed + FREE_BYTES:
            raise OSError(errno.ENOSPC, "the disk is nearly full")


def _checksum(key: bytes, values: np.ndarray) -> int:
    return zlib.crc32(values.data, zlib.crc32(key))


def _limit() -> int:
    """Returns the bytes that all files of features together may take."""
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_GIGABYTES)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * 1e9)
    raise InputError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 20 or 0.5, not '{text}'.")


@cache
def _warn_once(reason: str) -> None:
    log.warning(f"{reason} Those that are not kept will be computed again.")
