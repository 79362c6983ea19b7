"""Writing files so that a crash never leaves half of one, and where caches go."""

import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

import platformdirs


def write_atomically(path: Path, content: bytes) -> None:
    aside = path.with_name(f".{path.name}.partial")
    try:
        with aside.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        for pause in (0.1, 0.5, 2):  # Windows refuses while another process reads the file
            with suppress(PermissionError):
                aside.replace(path)
                return
            time.sleep(pause)
        aside.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        aside.unlink(missing_ok=True)


def free_path(path: Path) -> Path:
    """NAME.png, or else NAME-2.png, and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())


def cache_folder() -> Path:
    return Path(os.environ.get("EBL_CACHE") or platformdirs.user_cache_dir("ebl"))
