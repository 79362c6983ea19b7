"""A user's questions, as the numbers of a model's words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eblcli.errors import InputError

from .fields import QUESTION, WordsField
from .fields.words import warn_of_unknown


class Asked(NamedTuple):
    arrays: dict[str, np.ndarray]  # that of the field `question`, if the model has it
    unknown: tuple[str, ...] = ()


class QuestionReader:
    """It warns of each unknown word only once."""

    def __init__(self, language: WordsField | None) -> None:
        self._language, self._warned = language, set[str]()

    def read(self, question: str | Sequence[str] | None, count: int) -> Asked:
        """One question for all `count` samples, or one for each."""
        if not (language := self._language):
            if question is not None:
                raise InputError("This model reads no questions.")
            return Asked({})
        if question is None:
            raise InputError('This model answers questions. Ask one, as in --question "What color is the triangle?"')
        words, unknown = language.encode([question] * count if isinstance(question, str) else question)
        if len(words) != count:
            raise InputError(f"There are {count:,} inputs and {len(words):,} questions. Give one, or one for each.")
        if not words.any(1).all():
            known = ", ".join(language.vocabulary[:60])
            raise InputError(f"The model knows no word of the question. It knows: {known}.")
        warn_of_unknown([word for word in unknown if word not in self._warned])
        self._warned.update(unknown)
        return Asked({QUESTION: words}, tuple(unknown))
