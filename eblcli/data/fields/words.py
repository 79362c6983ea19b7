"""The type of short texts. Arrays hold each word's place in the vocabulary, counted from 1, and then zeros."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from eblcli.errors import InputError

from ..splits.hashing import checksums, text_digests
from .base import FieldType

log = logging.getLogger(__name__)

MAX_WORDS, LONGEST_QUESTION = 5000, 64


class _Spacing(dict[int, str]):
    """Punctuation becomes a space. Marks stay with their letters, and an ideograph is a word of its own."""

    def __missing__(self, code: int) -> str:
        character = chr(code).replace("’", "'")
        is_kept = unicodedata.category(character)[0] in "LMN" or character == "'"
        self[code] = (
            f" {character} " if "IDEOGRAPH-" in unicodedata.name(character, "") else character if is_kept else " "
        )
        return self[code]


_SPACING = _Spacing()


def words_of(text: str) -> list[str]:
    """Letter case and punctuation do not count."""
    words = unicodedata.normalize("NFKC", text).casefold().translate(_SPACING).split()
    return list(filter(None, (word.strip("'") for word in words)))


class WordsField(FieldType):
    name = "words"
    dtypes = (np.int32,)
    is_discrete = True

    vocabulary: list[str] = Field(min_length=1, max_length=MAX_WORDS)
    length: int = Field(ge=1, le=LONGEST_QUESTION)  # of the longest text

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (self.length,)

    @property
    def graph_shape(self) -> tuple[int, ...]:
        return len(self.vocabulary) + 1, 1, self.length

    @property
    def summary(self) -> str:
        return f"up to {self.length} words"

    @property
    def states(self) -> list[str]:
        return ["", *self.vocabulary]

    def random(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.integers(0, len(self.vocabulary), (count, self.length))

    def holds(self, array: np.ndarray) -> bool:
        return super().holds(array) and bool(array.min() >= 0 and array.max() <= len(self.vocabulary))

    def digests(self, array: np.ndarray) -> np.ndarray:
        return checksums(np.r_[np.uint64(0), text_digests(self.vocabulary)][array])

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """Returns the type that can hold these texts."""
        sentences = [words_of(text) for text in texts]
        counts = Counter(word for sentence in sentences for word in sentence)
        if len(counts) > MAX_WORDS:
            log.warning(f"The questions have {len(counts):,} different words. The {MAX_WORDS:,} commonest are kept.")
        vocabulary = sorted(word for word, _ in counts.most_common(MAX_WORDS))
        return cls(vocabulary=vocabulary, length=max(map(len, sentences)))

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Returns the texts' array, and the unknown words, which are left out of it."""
        number_of = {word: number for number, word in enumerate(self.vocabulary, 1)}
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        rows, unknown = np.zeros((len(row_of), self.length), np.int32), dict[str, None]()
        for row, text in zip(rows, row_of, strict=True):
            words = words_of(text)
            unknown |= dict.fromkeys(word for word in words if word not in number_of)
            known = [number_of[word] for word in words if word in number_of]
            if len(known) > self.length:
                raise InputError(f"The model reads up to {self.length} words, and this has {len(known)}: {text}")
            row[: len(known)] = known
        return rows[[row_of[text] for text in texts]], list(unknown)

    def text(self, words: Iterable[int]) -> str:
        return " ".join(self.vocabulary[number - 1] for number in words if number)

    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        """Words are matched by their spelling, and unknown ones are left out."""
        if (self.vocabulary, self.length) == (source.vocabulary, source.length):
            return array
        words, unknown = self.encode([source.text(row) for row in array.tolist()])
        warn_of_unknown(unknown)
        return words


def warn_of_unknown(words: list[str]) -> None:
    if words:
        log.warning(f"The model does not know these words, and leaves them out: {', '.join(words[:30])}.")
