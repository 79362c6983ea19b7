"""The nets `many-answers`, `density` and `ranking` against known truths: python benchmarks/energies.py [NAME]...

Each problem is written as CSV, goes through `ebl new --data` and `ebl train`, and is then tried on new rows.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time

import numpy as np
from race import heading, row
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from sklearn.metrics import ndcg_score

TEST_ROWS = 3000


def ebl(*arguments):
    done = subprocess.run([sys.executable, "-m", "eblcli", *arguments], capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def save(name, values, header):
    np.savetxt(name, values, "%.6f", ",", header=header, comments="")


def trained(train, test, header, *keys):
    """Returns the template that was chosen with the time of training, and the record of `ebl eval`."""
    save("train.csv", train, header), save("test.csv", test, header)
    (chosen,), began = ebl("new", "--data", "train.csv", *keys), time.perf_counter()
    ebl("train", "net.yaml", "--out", "run")
    return f"`{chosen['template']}`, {time.perf_counter() - began:.0f} s", ebl("eval", "run", "--data", "test.csv")[0]


def share_found(answers, tolerance):
    """Of the test rows, those for which `--top 2` comes near both of their [row, 2, value] answers."""
    tops = [np.array([top["output"] for top in x["top"]]) for x in ebl("predict", "run", "test.csv", "--top", "2")]
    misses = [np.abs(both[:, None] - top).max(2).min(1).max() for both, top in zip(answers, tops, strict=True)]
    return np.mean(np.less(misses, tolerance))


def against(record, truth):
    return f"{record['log_likelihood']:.3f} by {record['method']}, and the truth {truth.mean():.3f}"


def ring(random):
    x = random.uniform(-0.9, 0.9, 2000 + TEST_ROWS)
    branches = np.sqrt(1 - x**2)[:, None] * [1, -1]
    y = branches[:, 0] * random.choice([-1, 1], len(x)) + 0.05 * random.normal(size=len(x))
    net, record = trained(*np.split(np.c_[x, y], [2000]), "x,y")
    truth = np.log(norm.pdf(y[:, None], branches, 0.05).mean(1))[2000:]
    return (
        net,
        f"{against(record, truth)}; both branches within 0.05 for {share_found(branches[2000:, :, None], 0.05):.1%}",
    )


def arm(random):
    """Its links are 1 and 0.8 long. It is tested where the shoulder's range allows both solutions."""
    shoulder, elbow = random.uniform(-1, 1, (2, 5000)) * [[np.pi / 2], [2.6]]
    tip = np.exp(1j * shoulder) + 0.8 * np.exp(1j * (shoulder + elbow))
    other = shoulder + 2 * np.angle(1 + 0.8 * np.exp(1j * elbow))
    rows, is_test = np.c_[tip.real, tip.imag, shoulder, elbow], (np.arange(5000) >= 4000) & (np.abs(other) < np.pi / 2)
    net, _ = trained(rows[:4000], rows[is_test], "across,up,shoulder,elbow", "target=[shoulder, elbow]")
    both = np.stack([rows[:, 2:], np.c_[other, -elbow]], 1)[is_test]
    return (
        net,
        f"both solutions within 0.1 radians for {share_found(both, 0.1):.1%}, and 0.2 for {share_found(both, 0.2):.1%}",
    )


def density(rows, truth, count):
    net, record = trained(*np.split(rows, [count]), ",".join(f"x{number}" for number in range(rows.shape[1])))
    result = against(record, truth[count:])
    if rows.shape[1] == 2:  # `predict` gives −log p, which must add up to 1
        axes = np.linspace(rows.min(0) - np.ptp(rows, axis=0), rows.max(0) + np.ptp(rows, axis=0), 400).T
        save("grid.csv", np.stack(np.meshgrid(*axes), 2).reshape(-1, 2), "x0,x1")
        energies = np.array([answer["energy"] for answer in ebl("predict", "run", "grid.csv")])
        result += f"; its integral on another grid is {np.exp(-energies).sum() * np.diff(axes)[:, 0].prod():.4f}"
    return net, result


def moons(random):
    turns = np.exp(1j * np.pi * (np.arange(200) + 0.5) / 200)
    middles = np.r_[turns, 1 + 0.5j - turns].view(float).reshape(-1, 2)
    rows = random.choice(middles, 2000 + TEST_ROWS) + 0.08 * random.normal(size=(2000 + TEST_ROWS, 2))
    return density(rows, logsumexp(norm.logpdf(rows[:, None], middles, 0.08).sum(2), 1, 1 / len(middles)), 2000)


def mixture(random, dimensions, count):
    weights, means = random.dirichlet(np.full(6, 5)), 2 * random.normal(size=(6, dimensions))
    roots = random.normal(size=(6, dimensions, dimensions)) * 0.7 / np.sqrt(dimensions)
    parts = [multivariate_normal(m, r @ r.T + 0.05 * np.eye(dimensions)) for m, r in zip(means, roots, strict=True)]
    rows = np.array([parts[k].rvs(random_state=random) for k in random.choice(6, count + TEST_ROWS, p=weights)])
    return density(rows, logsumexp([part.logpdf(rows) for part in parts], 0, weights[:, None]), count)


def ranking(random):
    from lightgbm import LGBMRanker

    queries, size, split = 600, 20, 300 * 20
    x = random.normal(size=(queries * size, 12))
    relevance = np.sin(2 * x[:, 0]) * x[:, 1] + (x[:, 2] > 0.5) - x[:, 3] ** 2 / 2 + np.maximum(x[:, 4], x[:, 5])
    grades = np.digitize(relevance + 0.5 * random.normal(size=len(x)), [0.5, 1.3, 2, 2.7])
    header = ",".join(["qid", *(f"x{number}" for number in range(12)), "relevance"])
    net, record = trained(*np.split(np.c_[np.arange(len(x)) // size, x, grades], [split]), header)
    peer = LGBMRanker(n_estimators=500, learning_rate=0.05, verbose=-1).fit(
        x[:split], grades[:split], group=[size] * 300
    )
    ours, theirs = (
        ndcg_score(grades[split:].reshape(-1, size), np.reshape(scores, (-1, size)))
        for scores in ([answer["output"] for answer in ebl("predict", "run", "test.csv")], peer.predict(x[split:]))
    )
    return net, f"ndcg {record['ndcg']:.5f}, by scikit-learn {ours:.5f}; LightGBM's ranker {theirs:.5f}"


PROBLEMS = {
    "ring": ring,
    "arm": arm,
    "moons": moons,
    "mixture-2": lambda random: mixture(random, 2, 2000),
    "mixture-8": lambda random: mixture(random, 8, 4000),
    "ranking": ranking,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seed", type=int, default=0)
    settings = parser.parse_args()
    heading("Problem", "Net, and its training", "Result")
    for name in settings.names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            row(name, *PROBLEMS[name](np.random.default_rng(settings.seed)))


if __name__ == "__main__":
    main()
