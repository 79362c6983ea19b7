"""Fine-tuning all weights of a pretrained net at 224×224 with Adam, against PyTorch: its speed and its peak memory.

python benchmarks/fine_tuning.py [NET...] [--threads 1 2] [--statistics stored batch] [--peers PEER...]
"""

import argparse
import ctypes
import statistics
from functools import partial

import numpy as np
from pretrained import NETS, OURS, SIZE
from race import Ratio, Track, heading, row

BATCH, CLASSES, RATE = 32, 5, 1e-5
TRIM_THRESHOLD, MMAP_MAX = -1, -4  # settings of glibc's allocator


def ebl_step(net, over_batch, pictures, labels, threads):
    from eblcli.data.dataset import Description, Split
    from eblcli.data.fields import ClassField, Fields, field_for_shape
    from eblcli.learning.recipes.recipe import Recipe
    from eblcli.learning.training.train_step import TrainStep
    from eblcli.model.nodes import unpacked

    layers = [{"pretrained": {"model": f"timm/{NETS[net]}", "output": "embedding"}}, "full"]
    train = {"batch": BATCH, "optimizer": "adam", "learning_rate": RATE, "unfreeze": "all"}
    recipe = Recipe.model_validate(
        {"input": {"shape": [3, SIZE, SIZE]}, "layers": layers, "energy": "multi_class", "loss": "nll", "train": train}
    )
    label = ClassField(classes=[str(number) for number in range(CLASSES)])
    model = recipe.model(Description(Fields(input=field_for_shape((3, SIZE, SIZE)), label=label)))
    for level in model.net.layers[0].backbone.levels.values():
        for layer in unpacked(level):
            if layer.name == "batch_norm" and over_batch:
                layer.statistics = "batch"
    step = TrainStep(model, recipe, Split.whole(pictures, labels), TrainStep.fresh_state(model, recipe.train), threads)
    return partial(step.advance, 0, 0, 1, np.arange(len(pictures)), np.arange(len(pictures)))


def torch_step(net, over_batch, pictures, labels, threads, channels_last=True, keeps_memory=False, compiled=False):
    """By default, glibc hands each large array back to the system, and the next step waits for new pages."""
    import timm
    import torch

    if keeps_memory:
        for setting, value in ((TRIM_THRESHOLD, -1), (MMAP_MAX, 0)):
            ctypes.CDLL(None).mallopt(setting, value)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    layout, size = torch.channels_last if channels_last else torch.contiguous_format, {"img_size": SIZE}
    model = timm.create_model(NETS[net], pretrained=True, num_classes=CLASSES, **(size if net == "dinov2" else {}))
    model = model.to(memory_format=layout).train(over_batch)
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    inputs, targets = torch.from_numpy(pictures).contiguous(memory_format=layout), torch.from_numpy(labels)

    def loss():
        return torch.nn.functional.cross_entropy(model(inputs / 255), targets)

    loss = torch.compile(loss) if compiled else loss

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


PEERS = {
    "plain": partial(torch_step, channels_last=False),
    "channels-last": torch_step,
    "kept-memory": partial(torch_step, keeps_memory=True),
    "compiled": partial(torch_step, keeps_memory=True, compiled=True),
}


def prepare(net, over_batch, name, threads):
    random = np.random.default_rng(0)
    pictures, labels = random.integers(0, 256, (BATCH, 3, SIZE, SIZE), np.uint8), random.integers(0, CLASSES, BATCH)
    step = PEERS.get(name, ebl_step)(net, over_batch, pictures, labels, threads)

    def job(_):
        step()
        return BATCH

    return job


def race(net, kind, threads, peers):
    """Each race has new processes, so that their peaks of memory are its own."""
    with Track(threads) as track:
        speeds = track.race(partial(prepare, net, kind == "batch"), [OURS, *peers])
        memory = {name: track.peak_memory(name) / 1e6 for name in speeds}
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    ratio = Ratio.of(speeds[OURS], speeds[max(peers, key=medians.get)])
    cells = (f"{medians[name]:.1f}/s, {memory[name]:,.0f} MB" for name in speeds)
    share = memory[OURS] / min(memory[name] for name in peers)
    row(net, kind, threads, *cells, f"{ratio.median:.2f}× ({ratio.least:.2f}–{ratio.most:.2f})", f"{share:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=["resnet18", "mobilenetv3"], metavar="NET", help=", ".join(NETS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--statistics", nargs="+", choices=["stored", "batch"], default=["stored", "batch"])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["channels-last", "kept-memory"])
    arguments = parser.parse_args()
    titles = (f"PyTorch, {name}" for name in arguments.peers)
    heading("Net", "Statistics", "Threads", OURS, *titles, "Against the fastest", "Of the least memory")
    for net in arguments.nets:
        for kind in arguments.statistics:
            for threads in arguments.threads:
                race(net, kind, threads, arguments.peers)
