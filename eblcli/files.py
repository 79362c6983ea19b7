"""Writing files so that no failure leaves half of one and no command loses an old one, and where caches go."""

import errno
import hashlib
import itertools
import os
import secrets
import shutil
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import platformdirs

from eblcli.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

Writer = Callable[[BinaryIO], object]
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OutputFile:
    """A file that a user asked for. Make it before the work, so that a refusal comes early, and write it after.

    An existing file is replaced only with `force`, or if it has the same `origin` and is unchanged since it was
    written. An origin is a command's name and the runs or sources that it read. Nothing in `inputs`, the files and
    folders of the user's data, is replaced even with `force`. If `numbered`, a name that is taken gives way to the
    next free one (NAME-2.png), so read `path` after writing.
    """

    def __init__(
        self,
        path: Path,
        force: bool = False,
        *,
        origin: Iterable[str | Path] = (),
        inputs: Iterable[str | Path] = (),
        numbered: bool = False,
    ) -> None:
        self.path, self._force, self._numbered = path, force, numbered
        self._origin = [os.path.realpath(part) if isinstance(part, Path) else part for part in origin]
        self._inputs = list(inputs)
        with naming(path):
            folder = Path(os.path.realpath(path)).parent
            folder.stat()
            if not os.access(folder, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            if not numbered and path.exists() and (refusal := self._refusal()):
                raise InputError(refusal)

    def write(self, content: bytes | Writer) -> None:
        """Writes the bytes, or whatever the function writes to the file that it is given: all of it, or nothing."""
        with _written_aside(self.path, content) as aside:
            for candidate in _numbered_paths(self.path):
                self.path, target = candidate, Path(os.path.realpath(candidate))
                receipt = self._receipt_for(aside)
                if _move_if_free(aside, target):
                    break
                refusal = self._refusal()
                if not refusal:
                    _replace(aside, target)
                    break
                if not self._numbered:
                    raise InputError(refusal)
        if self._origin:
            with suppress(OSError):  # without its receipt, the file is safe all the same
                self._receipt_path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self._receipt_path, receipt)

    def write_picture(self, picture: "Image", **settings: Any) -> None:
        """Saves the picture in the format that the file's name ends in, with Pillow's `settings`."""
        from PIL.Image import registered_extensions

        kind = registered_extensions().get(self.path.suffix.lower())
        if not kind:
            raise InputError(f"{self.path} should end in .png, or in another picture format's suffix.")
        self.write(lambda file: picture.save(file, kind, **settings))

    def _refusal(self) -> str | None:
        """Says why the file that exists must stay, if it must."""
        if not self.path.is_file():
            return f"{self.path} is {'a folder' if self.path.is_dir() else 'no ordinary file'}. Choose another name."
        inputs = set(map(identity, self._inputs))
        with suppress(OSError):
            if (
                self._origin
                and identity(self.path) not in inputs
                and self._receipt_path.read_bytes() == self._receipt_for(self.path)
            ):
                return None
        if not inputs.isdisjoint(lineage(self.path)):
            return f"{self.path} is part of the input, which is never replaced. Choose another name."
        return None if self._force else f"{self.path} exists already. Choose another name, or replace it with --force."

    @property
    def _receipt_path(self) -> Path:
        return cache_folder() / "written" / hashlib.sha256(os.fsencode(os.path.realpath(self.path))).hexdigest()

    def _receipt_for(self, file: Path) -> bytes:
        """A digest of the origin and the content, by which a command knows its own file again."""
        if not self._origin:
            return b""
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256")
        digest.update(ascii(self._origin).encode())
        return digest.digest()


def identity(path: str | Path) -> Hashable:
    """Equal for all names of one file or folder. Resolving is not enough, since on macOS it keeps the typed case."""
    with suppress(OSError):
        if (status := Path(path).stat()).st_ino:  # some network drives number no files
            return status.st_dev, status.st_ino
    return Path(os.path.realpath(path))


def lineage(path: Path) -> list[Hashable]:
    """The identities of a file, and of all the folders that it lies in."""
    real = Path(os.path.realpath(path))
    return [identity(place) for place in (real, *real.parents)]


def write_atomically(path: Path, content: bytes | Writer) -> None:
    """Replaces one of ebl's own files, such as a checkpoint, in one step."""
    with _written_aside(path, content) as aside:
        _replace(aside, Path(os.path.realpath(path)))


def remove_partial_files(folder: Path) -> None:
    """Removes what killed writers left. The caller must hold the folder's lock."""
    for partial in folder.glob(".ebl-*.partial"):
        partial.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Makes any failure of the system name `path`, rather than a temporary file or nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def _written_aside(path: Path, content: bytes | Writer) -> Iterator[Path]:
    """Yields a complete file beside `path`, under a name that no other writer has."""
    aside = Path(os.path.realpath(path)).with_name(f".ebl-{secrets.token_hex(8)}.partial")
    with naming(path):
        try:
            with aside.open("xb") as file:
                if callable(content):
                    content(file)
                else:
                    file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield aside
        finally:
            aside.unlink(missing_ok=True)


def _move_if_free(aside: Path, target: Path) -> bool:
    """Of several writers that want one new name, exactly one gets it."""
    try:
        os.link(aside, target)
    except FileExistsError:
        return False
    except OSError:  # FAT and some network drives have no hard links, so an empty file holds the name
        try:
            target.touch(exist_ok=False)
        except FileExistsError:
            return False
        aside.replace(target)
    return True


def _replace(aside: Path, target: Path) -> None:
    with suppress(OSError):
        shutil.copymode(target, aside)  # a private file stays private
    for pause in (0.1, 0.5, 2):  # Windows refuses while another process reads the file
        with suppress(PermissionError):
            aside.replace(target)
            return
        time.sleep(pause)
    aside.replace(target)


def _numbered_paths(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def cache_folder() -> Path:
    return Path(os.environ.get("EBL_CACHE") or platformdirs.user_cache_dir("ebl"))
