"""The Baby AI figures: python benchmarks/questions.py [PART ...]

Finished runs in runs/questions are used again. Errors are on fresh scenes, from a seed that no run trains on.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from race import row

import eblcli
from eblcli.data.fields import QUESTION, TOPIC
from eblcli.data.generators.babyai.generator import BabyAi
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.learning.records.run import Run
from eblcli.learning.training.trainer import is_finished

FRESH = {"seed": 1000, "train": 1}
BABYAI = "data.generate.babyai"


def trained(net, tag, settings=None):
    """Resuming generates the run's data again, so a finished one is only loaded."""
    run = Run(Path("runs/questions", tag))
    if run.last.exists() and is_finished(Checkpoint.load(run.last)):
        return eblcli.load(run.folder, SETTINGS.threads)
    return eblcli.train(net, settings=settings, out=run.folder, resume=True, threads=SETTINGS.threads)


@cache
def scenes(objects):
    dataset = BabyAi(objects=objects, test=10_000, **FRESH).samples()
    split, language = dataset.splits["test"], dataset.fields.question
    questions = [language.text(words) for words in split.arrays[QUESTION].tolist()]
    return (
        split.inputs,
        questions,
        np.array(dataset.fields.classes)[split.targets],
        np.array(dataset.fields[TOPIC].classes)[split.arrays[TOPIC]],
    )


def wrong_answers(model, objects):
    pictures, questions, answers, topics = scenes(objects)
    return np.array(model.predict(pictures, questions).labels) != answers, topics


def by_topic(title, model_for):
    """A row with the errors for 1 / 2 / 3 objects."""
    results = [wrong_answers(model_for(objects), objects) for objects in (1, 2, 3)]
    cells = (
        " / ".join(
            f"{100 * wrong[topics == topic].mean():.1f}" if topic in topics else "–" for wrong, topics in results
        )
        for topic in ("colour", "shape", "location", "size", "relative_size")
    )
    row(title, *cells)


def full():
    model = trained("babyai", "full")
    by_topic("`babyai`", lambda _: model)


def baselines():
    few = {f"{BABYAI}.train": 10_000, f"{BABYAI}.test": 0, "train.epochs": 30}
    by_topic("`babyai`, 10,000 samples", lambda _: trained("babyai", "few", few))
    by_topic(
        "`babyai-shallow`",
        lambda n: trained("babyai-shallow", f"shallow-{n}", {f"{BABYAI}.objects": n, f"{BABYAI}.test": 0}),
    )
    blind = {"nodes.answer.from": "question", f"{BABYAI}.test": 0}
    by_topic("The question alone", lambda _: trained("babyai-shallow", "blind", blind))


def few_labels():
    for seed in range(3):
        model = trained("babyai-few-labels", f"few-labels-{seed}", {"seed": seed, f"{BABYAI}.test": 0})
        by_topic(f"`babyai-few-labels`, seed {seed}", lambda _, model=model: model)


PARTS = {part.__name__: part for part in (full, baselines, few_labels)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--threads", type=int)
    SETTINGS = parser.parse_args()
    for name in SETTINGS.parts:
        PARTS[name]()
