"""Text files in UTF-8, in UTF-16, or in a code page of Windows."""

import itertools
import locale
import math
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from eblcli.errors import InputError

CODE_PAGES = ["cp1252", "cp1250", "cp1254", "cp1251", "cp1253", "cp932", "cp949", "gb18030", "cp950"]
WORD_BEYOND_ASCII = re.compile(rb"(?<![@-~])[@-~]*[\x80-\xff][0-9@-\xff]*")
MAX_SAMPLE_LINES, MAX_SAMPLE_WORDS = 1000, 200


def encoding_of(path: Path) -> str:
    """Judged by the first words that are more than ASCII, wherever they stand, so a large file is never held whole."""
    with path.open("rb") as file:
        lines = itertools.islice((line for line in file if not line.isascii()), MAX_SAMPLE_LINES)
        found = list(dict.fromkeys(word for line in lines for word in WORD_BEYOND_ASCII.findall(line)))
    if not found:
        return "utf_8"
    sample = found[0][:2] if found[0].startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else b" ".join(found[:MAX_SAMPLE_WORDS])
    # A few accents fit many encodings. So valid UTF-8 is taken for that, and this computer's code page and then the
    # Western one have the benefit of the doubt.
    handicaps = {"utf_8": -200, "utf_16": -100} | dict.fromkeys(CODE_PAGES, 1.02)
    handicaps |= {"cp1252": 0} | {name: -0.1 for name in CODE_PAGES if name == locale.getencoding()}
    matches = from_bytes(sample + b"  ", steps=1, chunk_size=1 << 14, threshold=math.inf, cp_isolation=list(handicaps))
    doubts = {name: match.chaos - match.coherence / 2 for match in matches for name in match.could_be_from_charset}
    return min(handicaps, key=lambda name: doubts.get(name, math.inf) + handicaps[name])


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
