"""Text files in UTF-8, in UTF-16, or in a code page of Windows."""

import locale
import math
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_path
from charset_normalizer.utils import iana_name

from eblcli.errors import InputError

# A few accents fit almost any code page, so the likelier encodings have a head start.
HEAD_STARTS = {
    "cp1251": 0,
    "cp1250": 0.1,
    "cp1252": 0.2,
    iana_name(locale.getencoding(), strict=False): 0.3,  # as matches name it: cp936 is gbk
    "utf_16": math.inf,
    "utf_8": math.inf,
}


def encoding_of(path: Path) -> str:
    matches = from_path(path, threshold=math.inf, cp_isolation=list(HEAD_STARTS))
    best = min(matches, key=lambda match: match.chaos - HEAD_STARTS.get(match.encoding, 0), default=None)
    return best.encoding if best else "utf_8"


def lines_of(path: Path, encoding: str | None = None) -> Iterator[str]:
    """With their line ends, and without a byte order mark."""
    encoding = encoding or encoding_of(path)
    try:
        with path.open(encoding="utf_8_sig" if encoding == "utf_8" else encoding, newline="") as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise InputError(
            f"{path} is not text in one encoding. Save it as UTF-8; a spreadsheet calls that 'CSV UTF-8'."
        ) from None


def names_in(path: Path) -> list[str]:
    return [line.strip() for line in lines_of(path) if line.strip()]
