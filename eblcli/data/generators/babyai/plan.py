"""What is asked, and the answer, before there is a scene."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

COLORS = {
    "red": (255, 40, 40),
    "green": (40, 220, 40),
    "blue": (60, 90, 255),
    "yellow": (255, 230, 30),
    "purple": (190, 50, 230),
    "white": (255, 255, 255),
}
# Each trait's values. The first of a pair is at the low end of its scale.
TRAITS = {
    "color": tuple(COLORS),
    "shape": ("rectangle", "ellipse", "triangle"),
    "area": ("small", "big"),
    "place": ("left", "right", "top", "bottom"),
}
COLOR, SHAPE, AREA, PLACE = range(4)
TOPICS = {"colour": COLOR, "shape": SHAPE, "location": PLACE, "size": AREA, "relative_size": AREA}
TRAIT_OF_TOPIC = np.array(list(TOPICS.values()))
RELATIVE = list(TOPICS).index("relative_size")
COMPARISONS = ("smaller", "bigger")
ANSWERS = [*(value for values in TRAITS.values() for value in values), *COMPARISONS]
COUNTS = np.array([len(values) for values in TRAITS.values()])
UNSAID = -1


@dataclass(frozen=True)
class Plan:
    """A row for each sample. Figure 0 is the one asked about, and figure 1 the one that it may be compared with."""

    objects: np.ndarray
    topics: np.ndarray
    values: np.ndarray  # the answer, among the values of the topic's trait, or the comparisons
    said: np.ndarray  # [sample, figure, trait]: the values by which the question picks out the two figures
    is_regular: np.ndarray  # [sample, figure]: a rectangle or an ellipse is called a square or a circle

    @property
    def traits(self) -> np.ndarray:
        return TRAIT_OF_TOPIC[self.topics]

    @property
    def answers(self) -> np.ndarray:
        starts = np.r_[0, COUNTS.cumsum()]
        return (starts[np.where(self.topics == RELATIVE, -1, self.traits)] + self.values).astype(np.int32)


def possible_topics(objects: int, varied: Collection[str]) -> list[str]:
    """Among several figures, the question needs another trait than the one it asks for, to pick one out."""
    names = list(TRAITS)
    has_others = len(set(varied) & set(names)) > 1
    return [
        topic
        for topic, trait in TOPICS.items()
        if names[trait] in varied and (has_others if objects > 1 else topic != "relative_size")
    ]


def draw_plan(
    objects: np.ndarray, varied: Collection[str], asked: Collection[str], random: np.random.Generator
) -> Plan:
    count, topics = len(objects), np.zeros(len(objects), np.int32)
    for number in np.unique(objects):
        choices = [list(TOPICS).index(topic) for topic in possible_topics(number, varied) if topic in asked]
        topics[objects == number] = random.choice(choices, (objects == number).sum())
    traits = TRAIT_OF_TOPIC[topics]
    usable = np.isin(list(TRAITS), list(varied)) & (np.arange(len(TRAITS)) != traits[:, None])
    said, waiting = np.full((count, 2, len(TRAITS)), UNSAID), np.arange(count)
    while len(waiting):
        first, second = (_description(usable[waiting], objects[waiting] > 1, random) for _ in range(2))
        is_pair = topics[waiting] == RELATIVE
        said[waiting] = np.stack([first, np.where(is_pair[:, None], second, UNSAID)], 1)
        is_halved = (first[:, PLACE] ^ second[:, PLACE] == 1) & (np.maximum(first, second)[:, :PLACE] == UNSAID).all(1)
        has_room = ~is_halved | (objects[waiting] < 3)  # a third figure would be on one of the two sides
        waiting = waiting[is_pair & ~(_adds_to(first, second) & _adds_to(second, first) & has_room)]
    is_regular = np.isin(said[..., SHAPE], (0, 1)) & (random.random((count, 2)) < 0.3)
    return Plan(objects, topics, random.integers(0, COUNTS[traits]), said, is_regular)


def _description(usable: np.ndarray, is_needed: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Up to two traits. A figure that is alone may do with none."""
    ranks = np.where(usable, random.random(usable.shape), 2).argsort(1).argsort(1)
    is_said = usable & (ranks < random.integers(is_needed.astype(int), 3)[:, None])
    return np.where(is_said, random.integers(0, COUNTS, usable.shape), UNSAID)


def _adds_to(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether a figure that fits `other` can fail to fit `one`."""
    return np.asarray(((one != UNSAID) & (one != other)).any(1))
