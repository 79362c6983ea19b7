"""Questions in words, as rows of numbers."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from eblcli.config.options import Options
from eblcli.errors import InputError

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


@dataclass(frozen=True)
class Questions:
    """One for each sample of an array."""

    words: np.ndarray  # int32 [sample, place]: places in the vocabulary, counted from 1, and then zeros
    topics: np.ndarray  # int32 [sample]: places in the list of topics, or −1


class Language(Options):
    vocabulary: list[str] = Field(min_length=1, max_length=MAX_WORDS)
    length: int = Field(ge=1, le=LONGEST_QUESTION)  # of the longest question
    topics: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, texts: Iterable[str], topics: Iterable[str]) -> "Language":
        sentences = [words_of(text) for text in texts]
        counts = Counter(word for sentence in sentences for word in sentence)
        if len(counts) > MAX_WORDS:
            log.warning(f"The questions have {len(counts):,} different words. The {MAX_WORDS:,} commonest are kept.")
        vocabulary = sorted(word for word, _ in counts.most_common(MAX_WORDS))
        return cls(vocabulary=vocabulary, length=max(map(len, sentences)), topics=sorted(set(topics)))

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """The rows of `Questions.words`, and the unknown words, which are left out of them."""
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

    def translated(self, questions: Questions, source: "Language") -> Questions:
        """Questions whose words are numbered as in `source`, numbered as in this language."""
        if (self.vocabulary, self.length) == (source.vocabulary, source.length):
            return questions
        words, unknown = self.encode([source.text(row) for row in questions.words.tolist()])
        warn_of_unknown(unknown)
        return Questions(words, questions.topics)


def warn_of_unknown(words: list[str]) -> None:
    if words:
        log.warning(f"The model does not know these words, and leaves them out: {', '.join(words[:30])}.")
