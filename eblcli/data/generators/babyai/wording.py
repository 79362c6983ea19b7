"""A plan's questions in English."""

import re
from functools import cache

import numpy as np

from ...fields import WordsField
from ...fields.words import words_of
from .. import figures
from .plan import TOPICS, TRAITS, UNSAID, Plan

# x is the figure in question, and y the other. a and b are the two alternatives, in either order.
WORDINGS = {
    "colour": [
        "There is a {x}. What color is it?",
        "What color is the {x}?",
        "What colour is the {x}?",
        "What is the color of the {x}?",
        "Which colour does the {x} have?",
    ],
    "shape": [
        "What is the shape of the {x}?",
        "What shape is the {x}?",
        "There is a {x}. What is its shape?",
        "Which shape does the {x} have?",
    ],
    "location": ["Is the {x} {a} or {b}?", "There is a {x}. Is it {a} or {b}?", "Where is the {x}: {a} or {b}?"],
    "size": [
        "There is a {x}. Is it rather small or bigger?",
        "Is the {x} {a} or {b}?",
        "What size is the {x}?",
        "What is the size of the {x}?",
    ],
    "relative_size": [
        "Is the {x} {a} or {b} than the {y}?",
        "There is a {x}. Is it {a} or {b} than the {y}?",
        "Compared with the {y}, is the {x} {a} or {b}?",
    ],
}
PLACES = ("on the left", "on the right", "at the top", "at the bottom")
SIZES = (("small", "little"), ("big", "large"))
NOUNS = ("object", "figure")
PAIRS = {"size": ("small", "big"), "relative_size": ("smaller", "bigger")}
LONGEST = 20  # words


@cache
def language() -> WordsField:
    """The same whatever the options, so that one model reads all variants."""
    phrases = [re.sub(r"{.}", "", wording) for wordings in WORDINGS.values() for wording in wordings]
    for words in (PLACES, *SIZES, NOUNS, *PAIRS.values(), figures.REGULAR, *TRAITS.values(), ["an"]):
        phrases += words
    return WordsField(vocabulary=sorted(set(words_of(" ".join(phrases)))), length=LONGEST)


def questions(plan: Plan, random: np.random.Generator) -> list[str]:
    columns = plan.topics, plan.values, plan.said, plan.is_regular, random.integers(0, 60, (len(plan.topics), 4))
    return [_question(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _question(number: int, value: int, said: list[list[int]], is_regular: list[bool], dice: list[int]) -> str:
    topic, axis = list(TOPICS)[number], value // 2 * 2
    pair = PAIRS.get(topic, PLACES[axis : axis + 2])
    a, b = (pair if dice[0] % 2 else pair[::-1]) or ("", "")
    x, y = (_phrase(said[figure], is_regular[figure], dice[2 + figure]) for figure in (0, 1))
    wording = WORDINGS[topic][dice[1] % len(WORDINGS[topic])]
    return (wording.replace("a {x}", "an {x}") if x[0] in "aeiou" else wording).format(x=x, y=y, a=a, b=b)


def _phrase(said: list[int], is_regular: bool, die: int) -> str:
    color, shape, area, place = said
    words = [SIZES[area][die % 3 == 0]] if area != UNSAID else []
    words += [TRAITS["color"][color]] if color != UNSAID else []
    words += [NOUNS[die % 4 == 0] if shape == UNSAID else (figures.REGULAR if is_regular else figures.FIGURES)[shape]]
    return " ".join(words + ([PLACES[place]] if place != UNSAID else []))
