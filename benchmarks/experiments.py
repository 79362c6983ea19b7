"""Do unlabelled samples, a curriculum or mutual prediction help? python benchmarks/experiments.py PART [--mnist FOLDER]

Each side tries as many settings with seed 100, and takes the one of least validation error. That is then trained with
seeds from 0, and scored on test data. Scores are kept in runs/experiments, and are not measured again.
"""

import argparse
import hashlib
import itertools
import json
import logging
import statistics
import tempfile
from pathlib import Path

import yaml
from race import row

import eblcli
from eblcli.learning.recipes.recipe import find_net
from eblcli.tasks.evaluation import Request
from eblcli.tasks.registry import task_of

TUNING_SEED = 100


def shipped(name):
    return yaml.safe_load(find_net(name).read_text(encoding="utf-8"))


def error_of(net, settings, seed, split):
    key = hashlib.sha256(json.dumps([net, settings, seed, split]).encode()).hexdigest()[:16]
    if not (kept := Path("runs/experiments", key)).exists():
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "net.yaml")).write_text(yaml.safe_dump(net, sort_keys=False), encoding="utf-8")
            model = eblcli.train(
                file, settings=settings | {"seed": seed}, out=Path(folder, "run"), threads=SETTINGS.threads
            )
            request = Request(
                model.path, None, split, {"is_new_data": False, "chains": 2, "temperatures": 1}, SETTINGS.threads
            )
            error = task_of(request.model, request.recipe, SETTINGS.threads).evaluate(request).record["error"]
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(str(100 * error))
    return float(kept.read_text())


def grid(choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def tuned(net, candidates):
    errors = [error_of(net, settings, TUNING_SEED, "validation") for settings in candidates]
    print(
        "Validation errors:",
        *(f"{error:.2f}" for error in errors),
        flush=True,
    )
    return candidates[errors.index(min(errors))]


def report(title, net, settings, seeds=5, control=None, varied=lambda seed: {}):
    """Prints the mean and the deviation, and the mean gain over the `control` with its standard error."""
    errors = [error_of(net, settings | varied(seed), seed, "test") for seed in range(SETTINGS.seeds or seeds)]
    gains = [theirs - own for theirs, own in zip(control or errors, errors, strict=True)]
    gain = f"{statistics.fmean(gains):.2f} ± {statistics.stdev(gains) / len(gains) ** 0.5:.2f}" if control else ""
    row(title, f"{statistics.fmean(errors):.2f} ± {statistics.stdev(errors):.2f}%", gain)
    return errors


def curriculum():
    """As published, the control alone is tuned, and the curricula take its settings."""
    net = shipped("curriculum")
    control = net | {"stages": [{"train": {"epochs": 256, "patience": 25}}]}
    layers = [[*[{"full": width}, "tanh"] * 3, "full"] for width in (50, 100)]
    best = tuned(control, grid({"layers": layers, "train.learning_rate": [0.03, 0.1, 0.2]}))
    errors = report("Hard shapes alone", control, best, 20)
    for switch in (128, 4, 32):
        epochs = {"stages.0.train.epochs": switch, "stages.1.train.epochs": 256 - switch}
        report(f"Easy shapes for {switch} epochs", net, best | epochs, 20, errors)


def objects():
    """All sides end on the same 2,000 scenes of three objects, or on those and as many more."""
    net = shipped("babyai-few-labels")
    net["data"]["generate"]["babyai"] = {"objects": 3, "train": 2000, "validation": 1000, "test": 5000}
    easy = {"data": {"generate": {"babyai": {"objects": 1, "seed": 1, "test": 0}}}, "train": {"epochs": 20}}
    sides = {"Three objects alone": net, "One object, then three": net | {"stages": [easy, {}]}}
    control = None
    for title, own in sides.items():
        errors = report(
            title, own, tuned(own, grid({"train.learning_rate": [4e-3, 1e-2], "train.epochs": [60, 120]})), 5, control
        )
        control = control or errors


def mutual():
    """The RBM of each path learns from 10,000 pictures or questions alone. Only 500 scenes join them."""
    net = shipped("babyai-dbn")
    paths, joining = net["stages"][0]["factors"][:2], net["stages"][0]["factors"][2:]
    last = {
        "factors": [*paths, *joining, {"free_energy": "top"}],
        "data": {"generate": {"babyai": {"train": 500, "seed": 1}}},
    }
    net["stages"] = [{"factors": paths}, net["stages"][1] | last]

    def weighing(weight):
        return {f"stages.1.factors.{number}.weight": weight for number in (2, 3)}

    steps = grid({"stages.1.train.learning_rate": [1e-2, 3e-2], "stages.1.train.epochs": [120, 360]})
    best = tuned(net, [weighing(0) | own for own in steps])
    control = report("Without mutual prediction", net, best)
    report("With it", net, tuned(net, [best | weighing(weight) for weight in (0.01, 0.1, 0.3, 1)]), 5, control)


def unlabelled():
    """Both sides have 300 labels and the same distortions. Each seed draws other labels."""
    net = shipped("semi-supervised")
    net["data"] |= {"validation": 1000}
    alone = net | {"stages": net["stages"][:1]}
    sources = {"Shapes": {}} | ({"MNIST": {"data.path": SETTINGS.mnist}} if SETTINGS.mnist else {})
    for name, source in sources.items():
        # Once tuned, neither side uses validation data, so a few samples do.
        lengths = [source | {"stages.0.train.epochs": epochs} for epochs in ((600, 2000) if source else (2000, 6000))]
        best = tuned(alone, lengths) | {"data.validation": 16}
        errors = report(f"{name}, labels alone", alone, best, 5, None, lambda seed: {"data.seed": seed})
        best = tuned(net, [source | {"stages.1.train.epochs": epochs} for epochs in ((5, 10) if source else (15, 30))])
        report(
            f"{name}, with unlabelled", net, best | {"data.validation": 16}, 5, errors, lambda seed: {"data.seed": seed}
        )


PARTS = {part.__name__: part for part in (unlabelled, curriculum, objects, mutual)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--mnist", type=lambda path: str(Path(path).resolve()), metavar="FOLDER")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--threads", type=int, default=1)
    logging.getLogger("eblcli").setLevel(logging.ERROR)
    SETTINGS = parser.parse_args()
    PARTS[SETTINGS.part]()
