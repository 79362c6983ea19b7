"""Writing files so that a crash never leaves half of one, and where caches go."""

import os
from pathlib import Path

import platformdirs


def write_atomically(path: Path, content: bytes) -> None:
    aside = path.with_name(f".{path.name}.partial")
    try:
        with aside.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        aside.unlink(missing_ok=True)


def cache_folder() -> Path:
    return Path(os.environ.get("EBL_CACHE") or platformdirs.user_cache_dir("ebl"))
