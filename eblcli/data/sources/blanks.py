"""Tells the words that mean a missing value from categories that are spelt the same."""

import re
from collections.abc import Iterable

from ..formats.cells import NUMBER, Cells

ALWAYS_BLANK = {"", "?", "#n/a", "<na>", "\\n", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#nv"}
BLANK_AMONG_NUMBERS = ALWAYS_BLANK | {
    *("na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "unknown", "undefined"),
    *("-", "--", "---", "–", "—", ".", ".."),
}
CODE = re.compile(r"[A-Z]{2,4}")


def may_be_blank(text: str) -> bool:
    return text.lower() in BLANK_AMONG_NUMBERS


def blank_spellings(columns: Iterable[Cells]) -> set[str]:
    """How the file writes blanks in its columns of numbers."""
    numeric = (cells for cells in columns if all(map(may_be_blank, cells.texts)) and (cells.codes == NUMBER).any())
    return {text for cells in numeric for text in cells.texts}


def blanks_among_words(texts: list[str], spellings: set[str]) -> set[str]:
    """Those of a column's texts that are blanks.

    `NA` or `None` is one only if the file writes its blanks so, and if the column neither has empty cells for that
    purpose nor consists of codes, as of countries.
    """
    blanks = {text for text in texts if text.lower() in ALWAYS_BLANK}
    others = [text for text in texts if not may_be_blank(text)]
    are_codes = bool(others) and all(map(CODE.fullmatch, others))
    for text in spellings.intersection(texts):
        is_code = are_codes and CODE.fullmatch(text) and len(text) in map(len, others)
        if "" not in texts and not is_code:
            blanks.add(text)
    return blanks
