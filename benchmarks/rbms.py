"""Training samples/s of a 784×500 RBM, by one persistent Gibbs step: python benchmarks/rbms.py MNIST_FOLDER"""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peers import ebl_runner
from race import Ratio, Track, heading, row

from eblcli.data.dataset import Split
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.training.data_dependent import start_weights

HIDDEN, BATCH, RATE, SAMPLES = 500, 64, 0.05, 19_200


def with_sklearn(x, threads):
    from sklearn.neural_network import BernoulliRBM
    from threadpoolctl import threadpool_limits

    rbm = BernoulliRBM(HIDDEN, learning_rate=RATE, batch_size=BATCH, n_iter=1).fit(x[:BATCH])
    threadpool_limits(threads)
    return lambda rows: [rbm._fit(x[batch], np.random) for batch in rows.reshape(-1, BATCH)]  # spares its input checks


def with_torch(x, threads):
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    x, weights, chains = torch.from_numpy(x), 0.01 * torch.randn(784, HIDDEN), torch.zeros(BATCH, HIDDEN)
    visible_bias, hidden_bias = torch.zeros(784), torch.zeros(HIDDEN)

    def draw(chances):
        return torch.rand_like(chances).lt_(chances)

    @torch.inference_mode()
    def run(rows):
        for batch in torch.from_numpy(rows).split(BATCH):
            both = torch.cat([x[batch], draw(torch.addmm(visible_bias, chains, weights.T).sigmoid_())])
            hidden = torch.addmm(hidden_bias, both, weights).sigmoid_()
            chains.copy_(draw(hidden[BATCH:]))
            hidden[BATCH:].neg_()
            weights.addmm_(both.T, hidden, alpha=RATE / BATCH)
            hidden_bias.add_(hidden.sum(0), alpha=RATE / BATCH)
            visible_bias.add_((both[:BATCH] - both[BATCH:]).sum(0), alpha=RATE / BATCH)

    return run


@dataclass(frozen=True)
class Work:
    mnist: str

    def __call__(self, name, threads):
        net = {"data": {"path": self.mnist}, "layers": [{"rbm": {"hidden": HIDDEN, "binarize": "none"}}]}
        train = {"batch": BATCH, "optimizer": "sgd", "learning_rate": RATE}
        recipe, random = (
            Recipe.model_validate(net | {"loss": {"cd": {"persistent": True}}, "train": train}),
            np.random.default_rng(0),
        )
        dataset = recipe.data.load(recipe.input, 1, divide=False)
        x = (dataset.splits["train"].inputs[:SAMPLES] > 127).astype(np.float32)
        if name == "ebl":
            model, no_labels = recipe.model(dataset.description), np.zeros((SAMPLES, 0), np.float32)
            start_weights(model, Split.whole(x, no_labels), 1)
            run = ebl_runner(model, recipe, x, no_labels, threads)
        else:
            run = (with_torch if name == "PyTorch" else with_sklearn)(x.reshape(SAMPLES, -1), threads)
        run(np.arange(SAMPLES))  # ebl's speed depends on how many units are on, so all are timed after some learning

        def job(batches):
            run(rows := random.integers(0, SAMPLES, min(batches * BATCH, SAMPLES)))
            return len(rows)

        return job


if __name__ == "__main__":
    heading("Threads", "ebl, samples/s", "Against scikit-learn", "Against PyTorch")
    for threads in (1, 2):
        with Track(threads) as track:
            ours, *peers = track.race(
                Work(str(Path(sys.argv[1]).resolve())), ["ebl", "scikit-learn", "PyTorch"]
            ).values()
        row(threads, f"{statistics.median(ours):,.0f}", *(Ratio.of(ours, theirs) for theirs in peers))
