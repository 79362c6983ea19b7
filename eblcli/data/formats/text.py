"""Text files are UTF-8, with or without the mark that Windows puts first."""

from collections.abc import Iterator
from pathlib import Path

from eblcli.errors import InputError


def lines_of(path: Path) -> Iterator[str]:
    """With their line ends."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8; a spreadsheet calls that 'CSV UTF-8'.") from None


def names_in(path: Path) -> list[str]:
    return [line.strip() for line in lines_of(path) if line.strip()]
