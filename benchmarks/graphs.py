"""The shipped factor graphs against independent methods: python benchmarks/graphs.py MNIST PHOTOS [NET ...]

Each is trained with one command, and everything runs on one thread. Finished runs in runs/graphs are used again.
"""

import argparse
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import sparse_encode
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from eblcli.data.storage import as_floats
from eblcli.inference.answers import Predictor
from eblcli.learning.recipes.recipe import recipe_of
from eblcli.model import file
from eblcli.model.model import Model
from eblcli.tasks.registry import task_of


class Trained:
    def __init__(self, net, *assignments, data=None, tag=""):
        run = Path("runs/graphs", net + tag)
        given = [f"data.path={data}"] * bool(data) + [*assignments]
        command = [sys.executable, "-m", "eblcli", "train", net, *given, "--out", run, "--resume", "--threads", "1"]
        subprocess.run(command, check=True, capture_output=True)
        stored = file.load(run)
        self.model, self.recipe = stored.model, recipe_of(stored)
        self.splits = self.model.net.input.fit_dataset(self.recipe.data.load(self.model.net.input, 1)).splits

    def samples(self, name=None, most=None):
        split = self.splits[name or SETTINGS.split]
        rows = split.rows[:most]
        return as_floats(split.inputs[rows]), split.targets[rows]

    def measure(self, key):
        return task_of(self.model, self.recipe, 1).validator(self.splits[SETTINGS.split], None)()[key]


def flat(x):
    return x.reshape(len(x), -1)


def timed(job):
    """Its result and its least time."""
    times = []
    for _ in range(3):
        began, result = time.perf_counter(), job()
        times.append(time.perf_counter() - began)
    return result, min(times)


def against_pca(net):
    run = Trained(net, data=SETTINGS.mnist)
    train, test = flat(run.samples("train")[0]), flat(run.samples()[0])
    axes = np.linalg.eigh(np.cov(train.T))[1][:, : -run.model.graph["code"].size]
    best = np.square((test - train.mean(0)) @ axes).sum() / test.size
    error = run.measure("reconstruction_error")
    return f"squared error {error:.5f} a pixel, {error / best:.3f}× that of as many principal components"


def lasso(model, x):
    """scikit-learn's quickest solver that is within 0.1% of the best, with the objective and its time."""
    codes = np.eye(model.graph["code"].size, dtype=np.float32)
    layers = model.net.plain()["nodes"]["rebuilt"]["layers"]
    decoder = {"input": {"shape": model.shapes["code"]}, "nodes": {"rebuilt": {"from": "input", "layers": layers}}}
    (options,) = layers[0].values()
    options["maps" if "kernel" in options else "outputs"] = x.shape[1] if "kernel" in options else x[0].size
    decoder = Model(type(model.net).model_validate(decoder | {"factors": [{"l1": {"of": "rebuilt"}}]}), model.fields)
    decoder.take_weights(model)
    atoms, x = Predictor(decoder, 1, "rebuilt").all_of("output", codes), flat(x)
    gram, weight = atoms @ atoms.T, model.structure.factors[-1].weight

    def objective(codes):
        return np.square(x - codes @ atoms, dtype=np.float64).sum() / 2 + weight * np.abs(codes).sum(dtype=np.float64)

    solvers = [{"algorithm": "lasso_cd", "max_iter": most} for most in (10, 30, 1000)] + [{"algorithm": "lasso_lars"}]
    tried = [timed(lambda own=own: sparse_encode(x, atoms, gram=gram, alpha=weight, **own)) for own in solvers]
    least = min(objective(codes) for codes, _ in tried)
    return objective, least, min(seconds for codes, seconds in tried if objective(codes) < 1.001 * least)


def exact_coder(model):
    """The same dictionary, without the encoder's pull."""
    net = model.net.plain()
    net["factors"] = [net["factors"][0], net["factors"][-1]]
    net["latent"]["code"] |= {"steps": 200, "tolerance": 1e-6}
    exact = Model(
        type(model.net).model_validate({key: net[key] for key in ("input", "latent", "nodes", "factors")}), model.fields
    )
    exact.take_weights(model)
    return Predictor(exact, 1)


def sparse_coding(net):
    run = Trained(net, "data.test=0.1", data=SETTINGS.photos)
    x, coder = run.samples(most=1000)[0], Predictor(run.model, 1)
    objective, least, theirs = lasso(run.model, Predictor(run.model, 1, "input").all_of("output", x))
    codes, ours = timed(lambda: coder.all_of("output", x))
    return f"objective {objective(codes) / least:.5f}× scikit-learn's lasso, {theirs / ours:.1f}× faster"


def psd(net):
    is_wide = net.endswith("convolutional")
    run = Trained(net, *["data.max_per_class=1100"] * is_wide, data=SETTINGS.mnist)
    guess, exact = Predictor(run.model, 1, "guess", alone=True), exact_coder(run.model)
    (x, y), (test, truth) = run.samples("train", 10_000), run.samples()
    errors = []
    for coder in (guess, exact):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=60))
        errors.append(1 - classifier.fit(coder.all_of("output", x), y).score(coder.all_of("output", test), truth))
    few = test[: 8 if is_wide else 500]
    objective, least, theirs = lasso(run.model, few)
    assert objective(exact.all_of("output", few)) < 1.005 * least
    ratio = theirs / len(few) / (timed(lambda: guess.all_of("output", test))[1] / len(test))
    return f"encoder {ratio:,.0f}× faster than the lasso; linear error {errors[0]:.2%}, on exact codes {errors[1]:.2%}"


def siamese(net):
    return f"nearest-neighbour error {Trained(net, data=SETTINGS.mnist).measure('error'):.2%}"


def kmeans(net):
    run = Trained(net, "data.validation=0", data=SETTINGS.mnist)
    x = run.samples("train")[0]
    ours, theirs = (
        2 * Predictor(run.model, 1).all_of("energy", x).sum(),
        KMeans(10, n_init=3, random_state=0).fit(flat(x)),
    )
    return f"inertia {ours / theirs.inertia_:.4f}× scikit-learn's"


def digit_strings(net):
    chain, apart = Trained(net), Trained(net, "factors=[multi_class: [digits, label]]", tag="-apart")
    return f"{chain.measure('error'):.2%} of strings wrong, and {apart.measure('error'):.2%} without the table"


CHECKS = dict.fromkeys(["pca", "autoencoder", "autoencoder-denoising", "autoencoder-convolutional"], against_pca)
CHECKS |= {"sparse-coding": sparse_coding, "psd": psd, "psd-convolutional": psd}
CHECKS |= {"siamese": siamese, "kmeans": kmeans, "digit-strings": digit_strings}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist")
    parser.add_argument("photos")
    parser.add_argument("nets", nargs="*", default=list(CHECKS))
    parser.add_argument("--split", default="test", help="validation, while choosing settings")
    SETTINGS = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # of solvers that are stopped early
        for name in SETTINGS.nets:
            print(f"| `{name}` | {CHECKS[name](name)} |", flush=True)
