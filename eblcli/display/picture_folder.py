"""Names and writes the pictures that a command makes of each of its inputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

from eblcli.data.pictures.opening import STDIN, Still
from eblcli.files import OutputFile, identity

LONGEST_STEM = 56  # of a written picture, so that its name fits 255 bytes in any script


class PictureFolders:
    """Writes each picture under a free name. With `force` it replaces older files, but no input and none of its own."""

    def __init__(self, force: bool, arguments: Sequence[str]) -> None:
        self._force, self._reads_stdin = force, STDIN in arguments
        self._arguments = set(map(identity, arguments))
        self._written: set[str] = set()  # without case, which some file systems ignore
        self._uses: Counter[Path] = Counter()

    def save(self, image: Image.Image, path: Path, still: Still) -> Path:
        """Returns the path that it took, which has a number if `path` was not free."""
        return self.write(lambda output: output.write_picture(image, quality=92, compress_level=3), path, still)

    def write(self, write: Callable[[OutputFile], None], path: Path, still: Still) -> Path:
        # Pictures of one name are numbered here, so that a second run with `force` replaces the same files.
        self._uses[path] += 1
        path = path if self._uses[path] == 1 else path.with_stem(f"{path.stem}-{self._uses[path]}")
        target = path.resolve()
        # The paths that stdin has yet to give are not known, so whatever lies beside this one may be among them.
        may_be_piped = self._reads_stdin and identity(target.parent) == identity(Path(still.name).resolve().parent)
        is_input = may_be_piped or identity(target) in self._arguments or identity(target.parent) in self._arguments
        is_own = str(target).casefold() in self._written
        output = OutputFile(path, self._force and not is_input and not is_own, numbered=True)
        write(output)
        self._written.add(str(output.path.resolve()).casefold())
        return output.path


def stem_of(still: Still) -> str:
    stem = "stdin" if isinstance(still.file, bytes) else Path(still.file).stem[:LONGEST_STEM]
    return stem if still.frame is None else f"{stem}-frame{still.frame}"


def suffix_for(still: Still) -> str:
    return ".jpg" if still.moment or Path(still.name).suffix.lower() in (".jpg", ".jpeg") else ".png"
