"""The Baby AI figures and experiments: python benchmarks/questions.py [PART ...] [--seeds 5]

Finished runs in runs/questions are used again. Errors are on fresh scenes, from a seed that no run trains on.
"""

import argparse
import statistics
from functools import cache
from pathlib import Path

import numpy as np
from race import row

import eblcli
from eblcli.data.fields import QUESTION, TOPIC
from eblcli.data.generators.babyai.generator import BabyAi
from eblcli.data.generators.shapes import Shapes
from eblcli.engine.graph import ancestors
from eblcli.engine.rewrites import optimize
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import find_net, read_recipe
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


def over_seeds(net, tag, settings, error_of):
    errors = [
        100 * error_of(trained(net, f"{tag}-{seed}", settings | {"seed": seed})) for seed in range(SETTINGS.seeds)
    ]
    return f"{statistics.fmean(errors):.1f} ± {statistics.stdev(errors):.1f}%"


@cache
def figures(side):
    return Shapes(size=side, test=5000, **FRESH).samples()


def shape_error(model):
    dataset = figures(model.input_shape[1])
    split = dataset.splits["test"]
    return np.mean(np.array(model.predict(split.inputs).labels) != np.array(dataset.fields.classes)[split.targets])


def curriculum():
    """Without it, the first stage has as many hard shapes, which differ from those of the second."""
    none = {"stages.0.data": {"generate": {"shapes": {"seed": 1}}}}
    row("Easy, then hard", over_seeds("curriculum", "curriculum", {}, shape_error))
    row("Hard throughout", over_seeds("curriculum", "no-curriculum", none, shape_error))


def multiply_adds(stage, description):
    """In training on one sample. The gradient of a matrix is formed outside the graph."""
    objective = Objective(stage.model(description), stage.loss, stage.train.distortions)
    computed = optimize([objective.loss, *objective.derivatives(1).values()])
    return sum(
        x.multiply_adds for x in ancestors(computed, inputs_of=lambda x: x.inputs[:1] if x.is_view else x.inputs)
    )


def pretraining():
    """Without it, the classifier trains for as many more multiply-adds as pre-training takes."""
    recipe = read_recipe(find_net("pretraining"))
    first, second = (multiply_adds(recipe.staged(number), recipe.data.generate.description()) for number in (0, 1))
    extra, usual = recipe.data.generate.train * recipe.all_stages[0].train.epochs * first / second, 30_000
    for labels in (3000, 1000, 300):
        settings = {"data.labelled": labels, "data.generate.shapes.test": 0}
        alone = {
            "stages": [{"factors": [{"cross_entropy": ["classes", "label"]}]}],
            "train.epochs": round((usual + extra) / labels),
        }
        ways = {"pretrained": {"stages.1.train.epochs": usual // labels}, "alone": alone | {"nodes.rebuilt.layers": []}}
        cells = [over_seeds("pretraining", f"{way}-{labels}", settings | own, shape_error) for way, own in ways.items()]
        row(f"{labels:,}", *cells)


def mutual():
    """Without it, the same terms are computed with a weight of 0."""
    for title, weight in (("With mutual prediction", 0.1), ("Without", 0)):
        settings = {f"stages.{stage}.factors.{number}.weight": weight for stage in (0, 1) for number in (2, 3)}
        settings[f"{BABYAI}.test"] = 0
        row(title, over_seeds("babyai-dbn", f"mutual-{weight}", settings, lambda m: wrong_answers(m, 1)[0].mean()))


PARTS = {part.__name__: part for part in (full, baselines, curriculum, pretraining, mutual)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--threads", type=int)
    SETTINGS = parser.parse_args()
    for name in SETTINGS.parts:
        PARTS[name]()
