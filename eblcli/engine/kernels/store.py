"""Keeps compiled code on disk. A file that is damaged, or was made for another processor, counts as missing."""

import hashlib
import logging
import secrets
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
from numba.core.registry import cpu_target

from eblcli.files import cache_folder, write_atomically

log = logging.getLogger(__name__)

DIGEST_BYTES = 32


def load(name: str) -> bytes | None:
    """Returns what `save` kept under this name, if it is intact."""
    if not (folder := kernel_cache()):
        return None
    try:
        saved = (folder / name).read_bytes()
    except OSError:
        return None
    digest, code = saved[:DIGEST_BYTES], saved[DIGEST_BYTES:]
    return code if digest == _digest(folder / name, code) else None


def save(name: str, code: bytes) -> None:
    if folder := kernel_cache():
        with suppress(OSError):  # on a full disk, the next run compiles again
            write_atomically(folder / name, _digest(folder / name, code) + code)


def _digest(path: Path, code: bytes) -> bytes:
    """The names of the file and its folder count too, so that no copy passes for other code."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()


@cache
def kernel_cache() -> Path | None:
    """The folder's name covers all that the code depends on: the sources, the compiler and the processor."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    compiler = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()  # its triple, name and features
    root = Path(numba.config.CACHE_DIR or cache_folder())
    folder = root / f"kernels-{hashlib.sha256(sources + repr((compiler, processor)).encode()).hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (trial := folder / secrets.token_hex()).touch()  # on Windows, `tempfile` would try other names without end
        trial.unlink()
    except OSError:
        log.warning(f"{root} is not writable, so every run compiles anew. Set EBL_CACHE to a folder that is.")
        return None
    return folder
