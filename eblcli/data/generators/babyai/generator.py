import logging
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from eblcli.config.options import Names, spelling
from eblcli.errors import suggest

from ...dataset import Dataset, Split
from ...fields import ClassField, Fields, PictureField
from ...preparation import Preparation
from ...splits.hashing import checksums
from ...storage import pieces, scratch_array
from ..base import Generator
from . import wording
from .layout import MAX_OBJECTS, Layout, draw_layout
from .plan import ANSWERS, TOPICS, TRAITS, Plan, draw_plan, possible_topics

log = logging.getLogger(__name__)

AT_ONCE = 16384


def _least_and_most(value: Any) -> Any:
    """From 2, 1-3 or [1, 3]."""
    values = value if isinstance(value, list | tuple) else str(value).replace("..", "-").replace(",", "-").split("-")
    return [min(values), max(values)] if values else values


Few = Annotated[int, Field(ge=1, le=MAX_OBJECTS)]


class BabyAi(Generator):
    """Coloured figures, a question about them, and its answer. Each switch makes one trait vary, or else stay fixed."""

    name = "babyai"
    hints = {**Generator.hints, "shapes": "shape", "colors": "color", "position": "place", "location": "place"}

    size: int = Field(32, ge=16, le=512, description="of a side, in pixels")
    objects: Annotated[tuple[Few, Few], BeforeValidator(_least_and_most)] = Field(
        (1, MAX_OBJECTS), description="a number, or [least, most]"
    )
    topics: Names | None = Field(None, description=f"ask only about these of: {', '.join(TOPICS)}")
    color: bool = Field(True, description="or else white")
    shape: bool = Field(True, description="or else rectangles")
    area: bool = True
    place: bool = True
    elongation: bool = Field(True, description="or else squares, circles and equilateral triangles")
    rotation: bool = True

    @property
    def _varied(self) -> list[str]:
        return [name for name in (*TRAITS, "elongation", "rotation") if getattr(self, name)]

    def resolve(self) -> None:
        self.topics = self.topics and [spelling(topic).replace("color", "colour") for topic in self.topics]
        for topic in set(self.topics or ()) - set(TOPICS):
            raise self.error(f"there is no topic '{topic}'. {suggest(topic, TOPICS)}", "topics")
        for count in self.objects:
            if not set(possible_topics(count, self._varied)) & set(self.topics or TOPICS):
                raise self.error(
                    f"nothing can be asked of scenes with objects={count}. A topic needs its own trait to vary, and "
                    "among several figures another one too. Relative size needs two figures."
                )

    def draw(self, count: int, random: np.random.Generator) -> tuple[Plan, Layout, list[str]]:
        objects = random.integers(self.objects[0], self.objects[1] + 1, count)
        plan = draw_plan(objects, self._varied, self.topics or TOPICS, random)
        return plan, draw_layout(plan, self._varied, random), wording.questions(plan, random)

    def samples(self) -> Dataset:
        splits, seen = dict[str, Split](), np.zeros(0, np.uint64)
        for name, count, random in self.streams():
            split = self._split(count, random)
            sums = checksums(split.inputs)
            rows, seen = np.flatnonzero(~np.isin(sums, seen)), np.r_[seen, sums]
            if len(rows) < count:
                log.warning(f"{count - len(rows):,} {name} scenes are in an earlier split too, and are left out.")
            splits |= {name: replace(split, rows=rows)} if len(rows) else {}
        fields = Fields(
            input=PictureField(shape=(3, self.size, self.size)),
            label=ClassField(classes=ANSWERS),
            question=wording.language(),
            topic=ClassField(classes=list(TOPICS)),
        )
        return Dataset(splits, fields, Preparation(color="rgb"))

    def _split(self, count: int, random: np.random.Generator) -> Split:
        language, inputs = wording.language(), scratch_array((count, 3, self.size, self.size), np.uint8)
        words, topics = language.blank(count), np.zeros(count, np.int32)
        answers = np.zeros(count, np.int32)
        for start in range(0, count, AT_ONCE):
            rows = slice(start, start + AT_ONCE)
            plan, layout, texts = self.draw(len(answers[rows]), random)
            answers[rows], topics[rows] = plan.answers, plan.topics
            words[rows] = language.encode(texts)[0]
            for piece in pieces(inputs[rows], 16 * inputs[0].size):
                inputs[rows][piece] = layout.part(piece).pictures(self.size)
        return Split.whole(inputs, answers, question=words, topic=topics)
