"""The net `table` against scikit-learn, in the same five folds: python benchmarks/tables.py [--seed N] [KEY=VALUE]...

The linear model chooses its regularisation by cross-validation. Scores are the RMSE, or the error in per cent.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from race import heading, row
from sklearn import datasets, ensemble, linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eblcli.api.sweeping import Sweep, ranking
from eblcli.engine.ranks import ALONE
from eblcli.learning.recipes.recipe import find_net, read_recipe
from eblcli.learning.records.run import Run

FOLDS = 5


def tables(seed):
    for name in ("diabetes", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True), name != "diabetes"
    yield "friedman1", *datasets.make_friedman1(1000, noise=1, random_state=seed), False
    yield "friedman2", *datasets.make_friedman2(1000, noise=125, random_state=seed), False
    yield "friedman3", *datasets.make_friedman3(1000, noise=0.1, random_state=seed), False


def write_table(path, inputs, targets):
    header = ",".join([*(f"x{number}" for number in range(inputs.shape[1])), "target"])
    np.savetxt(path, np.c_[inputs, targets], "%.8g", ",", header=header, comments="")


def our_score(sweep, folder, has_classes):
    (record,) = ranking(sweep.trials, sweep.run(Run(folder), 1, ALONE), "error" if has_classes else "rmse")
    assert not record["failures"], record["failures"]
    return record["mean"] * (100 if has_classes else 1)


def peers_scores(assignments, has_classes):
    linear = linear_model.LogisticRegressionCV() if has_classes else linear_model.RidgeCV(np.logspace(-3, 4, 30))
    trees = ensemble.HistGradientBoostingClassifier() if has_classes else ensemble.HistGradientBoostingRegressor()
    scores = []
    for fold in range(1, FOLDS + 1):
        typed = [*assignments, f"data.folds={FOLDS}", f"data.fold={fold}", "data.validation=0"]
        recipe = read_recipe(find_net("table"), [(assignment, ".") for assignment in typed])
        train, test = (
            (split.inputs[split.rows, :, 0, 0], split.targets[split.rows].ravel())
            for split in recipe.data.load(recipe.input, 1).splits.values()
        )
        with warnings.catch_warnings(action="ignore"):
            answers = [peer.fit(*train).predict(test[0]) for peer in (make_pipeline(StandardScaler(), linear), trees)]
        misses = np.subtract(answers, test[1])
        scores.append(100 * (misses != 0).mean(1) if has_classes else np.sqrt(np.square(misses).mean(1)))
    return np.mean(scores, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the generated tables, and of the folds")
    parser.add_argument("assignments", nargs="*")
    settings = parser.parse_args()
    heading("Table", "ebl", "Linear", "HistGradientBoosting")
    for name, inputs, targets, has_classes in tables(settings.seed):
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder, "table.csv"), inputs, targets)
            task = "classification" if has_classes else "regression"
            data = [f"data.path={path}", f"data.task={task}", f"data.seed={settings.seed}"]
            sweep = Sweep.of(find_net("table"), data + settings.assignments).model_copy(update={"folds": FOLDS})
            scores = our_score(sweep, Path(folder, "sweep"), has_classes), *peers_scores(data, has_classes)
        row(name, *(f"{score:.4g}" for score in scores))


if __name__ == "__main__":
    main()
