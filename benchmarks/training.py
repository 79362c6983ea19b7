"""Training samples/s of ebl and its peers: python benchmarks/training.py [NET ...] [--threads 1 2]

Each contestant has a process of its own, held to the same cores. They take turns, so a slow moment on the machine
touches them all, and the ratio is taken within each round.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from pathlib import Path

import numpy as np
from peers import PEERS

from eblcli.data.dataset import Description, Split, Task
from eblcli.learning.order import epoch_order
from eblcli.learning.recipe import find_net, read_recipe
from eblcli.learning.stepper import Stepper

NETS = ["lenet5", "nets/lenet5-tanh.yaml", "lenet7", "nets/odd.yaml"]
SAMPLES, CLASSES, ROUNDS, SECONDS = 8192, 10, 5, 0.6


def ebl_trainer(model, recipe, inputs, labels, threads):
    split = Split.whole(inputs, labels)
    stepper = Stepper(model, recipe, split, Stepper.fresh_state(model, recipe.train), threads)
    _, keys = epoch_order(split, 0, 0, False)
    return lambda rows: stepper.advance(0, 0, len(rows) // stepper.batch, rows, keys[: len(rows)])


def contestant(name, net, threads, pipe):
    """Answers each request with its samples/s on random pictures of the net's size."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    recipe = read_recipe(net)
    shape = recipe.input.shape or recipe.data.generate.description().shape
    model = recipe.model(Description(shape, Task(classes=[str(number) for number in range(CLASSES)])))
    random = np.random.default_rng(0)
    inputs, labels = random.integers(0, 256, (SAMPLES, *shape), np.uint8), random.integers(0, CLASSES, SAMPLES)
    run = PEERS.get(name, ebl_trainer)(model, recipe, inputs, labels, threads)

    def speed(seconds, batches):
        began, done = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            rows = random.permutation(SAMPLES)[: batches * recipe.train.batch]
            run(rows)
            done += len(rows)
        return done / (time.perf_counter() - began)

    speed(0.01, 4)  # compiles
    batches = int(np.clip(speed(0.3, 4) * 0.2, recipe.train.batch, SAMPLES)) // recipe.train.batch
    pipe.send("ready")
    while pipe.recv():
        pipe.send(speed(SECONDS, batches))


def race(net, threads, names):
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name in names:
        pipes[name], theirs = context.Pipe()
        context.Process(target=contestant, args=(name, net, threads, theirs)).start()
        theirs.close()
        pipes[name].recv()
    speeds = {name: [] for name in names}
    for _ in range(ROUNDS):
        for name, pipe in pipes.items():
            time.sleep(0.25)  # lets the last contestant's threads stop spinning
            pipe.send(True)
            speeds[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    return speeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=NETS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    print("| Net | Threads | ebl, samples/s | Fastest peer | Its samples/s | Ratio (range) |\n" + "|---" * 6 + "|")
    for name in arguments.nets:
        beside = Path(__file__).parent / name
        net = beside if beside.is_file() else find_net(name)
        for threads in arguments.threads:
            speeds = race(net, threads, ["ebl", *arguments.peers])
            typical = {name: statistics.median(values) for name, values in speeds.items()}
            peer = max(arguments.peers, key=typical.get)
            ratios = [ours / theirs for ours, theirs in zip(speeds["ebl"], speeds[peer], strict=True)]
            ratio = f"{statistics.median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
            cells = [net.stem, threads, f"{typical['ebl']:,.0f}", peer, f"{typical[peer]:,.0f}", ratio]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
