"""Samples/s of ebl and every peer, in one run: python benchmarks/speed.py [WORK ...] [--threads 1 2] [--mnist FOLDER]

Peers have no sparse tables, so ebl also runs a fully connected twin of each sparse net. With MNIST, it also times the
whole command. WORK is one of the names in WORKS, or odd, faces, ranks, command or compiling.
"""

import argparse
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from peers import PEERS, TRAINERS, ebl_runner
from race import Ratio, Track, heading, row

from eblcli.data.dataset import Description
from eblcli.data.fields import ClassField, Fields, field_for_shape
from eblcli.engine.timing import spinner
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe, find_net, read_recipe
from eblcli.model.summary import summarize

SAMPLES, CLASSES, ODD_NETS = 8192, 10, 9
TWIN, ALONE, PEAK, ALL_PEAK = "ebl, fully connected", "ebl, one thread", "peak", "peak, all threads"


@dataclass(frozen=True)
class Work:
    title: str
    net: dict
    trains: bool = True
    peers: tuple = tuple(TRAINERS)

    def model(self, is_twin=False):
        net = json.loads(json.dumps(self.net))
        recipe = Recipe.model_validate(net)
        description = Description(
            Fields(
                input=field_for_shape(recipe.input.net_shape),
                label=ClassField(classes=[str(number) for number in range(CLASSES)]),
            )
        )
        for layer, state in zip(net["layers"], recipe.model(description).graph.states("layers")[1:], strict=True):
            if is_twin and "convolution" in layer:
                layer["convolution"] |= {"maps": state.shape[0], "table": None, "rtbl": None, "ftbl": None}
        return (recipe := Recipe.model_validate(net)).model(description), recipe

    @property
    def is_sparse(self):
        return self.multiply_adds() < self.multiply_adds(is_twin=True)

    def multiply_adds(self, is_twin=False):
        """Training adds the gradients of the weights, and of every input but the first layer's."""
        each = [part.multiply_adds for part in summarize(self.model(is_twin)[0]) if part.multiply_adds]
        return 3 * sum(each) - each[0] if self.trains else sum(each)

    def __call__(self, name, threads):
        (model, recipe), random = self.model(name == TWIN), np.random.default_rng(0)
        inputs = random.integers(0, 256, (SAMPLES, *recipe.input.shape), np.uint8)
        labels = random.integers(0, CLASSES, SAMPLES) if self.trains else None
        run = PEERS.get(name, ebl_runner)(model, recipe, inputs, labels, threads)

        def job(batches):
            run(rows := random.integers(0, SAMPLES, min(batches * recipe.train.batch, SAMPLES)))
            return len(rows)

        return job


def net_of(name, batch=32, precision="float32"):
    """Without a `batch`, the net keeps its own."""
    settings = [f"train.precision={precision}", *[f"train.batch={batch}"] * bool(batch)]
    beside = Path(__file__).parent / "nets" / f"{name}.yaml"
    return read_recipe(beside if beside.is_file() else find_net(name), [(x, ".") for x in settings]).plain()


def odd_work(seed):
    """Kernels of 2 to 9, strides, 3 to 50 maps, and an input that is not square."""
    random = np.random.default_rng(seed)

    def some(low, high, count=None):
        return random.integers(low, high + 1, count).tolist()

    while True:
        shape, layers = [some(1, 3), *some(24, 56, 2)], []
        for _ in range(some(2, 3)):
            layers += [{"convolution": {"kernel": some(2, 9, 2), "stride": some(1, 2, 2), "maps": some(3, 50)}}]
            layers += [["relu", "tanh"][some(0, 1)], *[{["max_pool", "average_pool"][some(0, 1)]: 2}] * some(0, 1)]
        net = net_of("perceptron") | {
            "input": {"shape": shape},
            "layers": [*layers, {"full": some(10, 90)}, "relu", "full"],
        }
        try:
            work = Work(f"Odd net {seed}", net)
            if shape[1] != shape[2] and work.model():
                return work
        except InputError:  # a window that does not fit
            continue


FLAT = ("torch eager", "torch.compile", "JAX")
WORKS = {
    "lenet5": Work("LeNet-5", net_of("lenet5")),
    "lenet7": Work("lenet7", net_of("lenet7")),
    "wide": Work("Wide 3×3 net", net_of("wide")),
    "perceptron": Work("Perceptron", net_of("perceptron"), peers=FLAT),
    "perceptron256": Work("Perceptron, batch 256", net_of("perceptron", 256), peers=FLAT),
    "bfloat16": Work("Perceptron, bfloat16", net_of("perceptron", 32, "bfloat16"), peers=FLAT),
    "bfloat16-256": Work("Perceptron, bfloat16, batch 256", net_of("perceptron", 256, "bfloat16"), peers=FLAT),
    "online": Work("LeNet-5, batch 1", net_of("lenet5", 1)),
    "inference": Work("LeNet-5 inference", net_of("lenet5", 256), trains=False, peers=tuple(PEERS)),
    "tile": Work("lenet7, batch 16", net_of("lenet7", 16), peers=()),
}


@dataclass(frozen=True)
class WithYardsticks:
    """The processor's peak, and ebl on one thread, are contestants, so that they are measured in the same moments."""

    work: Work

    def __call__(self, name, threads):
        if name in (PEAK, ALL_PEAK):
            spins, pool = [spinner() for _ in range(1 if name == PEAK else threads)], ThreadPoolExecutor(threads)
            return lambda units: sum(pool.map(lambda spin: spin(units << 16), spins))
        return self.work(name, 1 if name == ALONE else threads)


def races(works, all_threads, wanted_peers):
    """Prints a table, and returns each work's ratio for each number of threads."""
    peer_cells = "Fastest peer", "Its samples/s", "Ratio", "Fully connected"
    heading("Work", "Threads", "ebl, samples/s", "Of peak", "Against one thread", *peer_cells)
    ratios, peaks, best_scalings = {}, [], {}
    for threads in all_threads:
        with Track(threads) as track:
            for work in works:
                peers = [name for name in work.peers if name in wanted_peers]
                ours = [PEAK, *[ALL_PEAK, ALONE] * (threads > 1), "ebl", *[TWIN] * (work.is_sparse and bool(peers))]
                speeds = track.race(WithYardsticks(work), [*ours, *peers])
                typical = {name: statistics.median(values) for name, values in speeds.items()}
                share = Ratio.of(speeds["ebl"], speeds[PEAK]).median * work.multiply_adds() / threads
                cells, scaling = [""] * len(peer_cells), Ratio.of(speeds["ebl"], speeds[ALONE]) if threads > 1 else ""
                if peers:
                    peer = max(peers, key=typical.get)
                    ratios[work.title, threads] = ratio = Ratio.of(speeds["ebl"], speeds[peer])
                    twin = f"{Ratio.of(speeds[TWIN], speeds[peer]).median:.1f}×" if TWIN in speeds else ""
                    cells = [peer, f"{typical[peer]:,.0f}", ratio, twin]
                row(work.title, threads, f"{typical['ebl']:,.0f}", f"{share:.0%}", scaling, *cells)
                peaks.append(typical[PEAK])
                if threads > 1:
                    best_scalings.setdefault(threads, []).extend(np.divide(speeds[ALL_PEAK], speeds[PEAK]))
    print(f"\nPeak of one core: {statistics.median(peaks) / 1e9:.0f} G multiply-adds/s")
    for threads, scalings in best_scalings.items():
        print(f"Bare multiply-adds on {threads} threads against one: {Ratio.of(scalings, 1)}")
    for threads in all_threads:
        if odd := odd_ratios(ratios, threads):
            print(f"Odd nets on {threads} threads: median {statistics.median(odd):.1f}×, least {min(odd):.1f}×")
    return ratios


def odd_ratios(ratios, threads):
    return [ratio.median for (title, own), ratio in ratios.items() if own == threads and "Odd" in title]


def save_chart(ratios, path):
    """Draws a bar for each work, on one thread."""
    bars = {title: ratio.median for (title, threads), ratio in ratios.items() if threads == 1 and "Odd" not in title}
    if odd := odd_ratios(ratios, 1):
        bars["Odd nets, median"] = statistics.median(odd)
    titles = sorted(bars, key=bars.get)
    figure = Figure((6.5, 0.6 + 0.25 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(titles, [bars[title] for title in titles]), fmt="{:.1f}×", padding=4)
    axes.axvline(1, color="tab:red", linestyle="--", linewidth=1)
    axes.set(title="Speed against the fastest peer, on one thread", xticks=[], frame_on=False, xmargin=0.1)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=[*WORKS, "odd", "faces", "ranks", "command", "compiling"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--mnist", type=Path, metavar="FOLDER")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    settings = parser.parse_args()
    works = [WORKS[name] for name in settings.works if name in WORKS]
    if works := works + [odd_work(seed) for seed in range(ODD_NETS * ("odd" in settings.works))]:
        ratios = races(works, settings.threads, settings.peers)
        if settings.chart:
            save_chart(ratios, settings.chart)
    import commands

    if "faces" in settings.works:
        import scanning

        scanning.main()
    if "ranks" in settings.works:
        commands.ranks()
    if "command" in settings.works and settings.mnist:
        commands.to_one_percent(settings.mnist, settings.threads)
        commands.footprint(settings.mnist)
    if "compiling" in settings.works:
        commands.compiling()


if __name__ == "__main__":
    main()
