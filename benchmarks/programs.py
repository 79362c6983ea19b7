"""Records the programs that the shipped nets compile to, so that two checkouts can be compared.

    python benchmarks/programs.py record old.json      (in one checkout, with PYTHONPATH=.)
    python benchmarks/programs.py record new.json      (in the other)
    python benchmarks/programs.py compare old.json new.json

Programs are written for 8 lanes and for 16, on any processor, and nothing is compiled. With `--train`, the tool also
takes a few training steps on this processor, and records a digest of the weights.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

FEATURES = {8: "+avx2,+fma", 16: "+avx2,+fma,+avx512f"}
PLANNED_SPACES = ("scratch", "prepared", "operands")  # the compiler chooses the offsets in these
TRAINING_STEPS = 3


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def shipped_stages() -> Iterator[tuple[str, Any, Any]]:
    """Yields a name, a recipe and a model for each stage of each shipped net, with stand-ins for its data."""
    from eblcli.data.dataset import Description
    from eblcli.data.fields import ClassField, Fields, StringField, ValuesField, WordsField, field_for_shape
    from eblcli.learning.recipes.recipe import read_recipe, shipped_nets

    digits, question = list("0123456789"), WordsField(vocabulary=list("abcdefgh"), length=6)
    special_labels = {
        "digit-strings": StringField(classes=digits, length=5),
        "linear-regression": ValuesField(count=2),
        "two-class": ClassField(classes=["a", "b"]),
    }
    special_shapes = {"digit-strings": (1, 16, 80), "temporal-rbm": (3, 16, 16)}
    for name, path in shipped_nets().items():
        if "- pretrained" in path.read_text(encoding="utf-8"):
            continue  # it needs a download
        recipe = read_recipe(path)
        label = special_labels.get(name, ClassField(classes=digits))
        if any(stage.bootstrap for stage in recipe.all_stages):
            label = ClassField(classes=["background", "object"], background="background")
        shape = recipe.input.shape or special_shapes.get(name, (1, 28, 28))
        description = Description(Fields(input=field_for_shape(shape), label=label, question=question))
        for number in range(len(recipe.all_stages)):
            stage = recipe.staged(number)
            yield f"{name}, stage {number}", stage, stage.model(description)


def train_steps(recipe: Any, model: Any) -> Iterator[tuple[str, Any]]:
    """Yields a training step on one batch of random samples, at the recipe's batch size and at a batch of 1."""
    from eblcli.learning.diagnostics.gradient_check import random_split
    from eblcli.learning.training.train_step import TrainStep

    for label, batch in (("own batch", recipe.train.batch), ("batch 1", 1)):
        split = random_split(model, max(batch, 32), np.random.default_rng(0))
        sized = recipe.model_copy(update={"train": recipe.train.model_copy(update={"batch": batch})})
        yield label, TrainStep(model, sized, split, TrainStep.fresh_state(model, sized.train), 2)


def described(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype}[{argument.size}] {digest(argument.tobytes())}"
    if hasattr(argument, "space"):
        return [argument.space, int(argument.offset)]
    return argument if isinstance(argument, float) else int(argument)


def programs() -> dict[str, list]:
    """Returns the steps of every program. A routine's address is a digest of its name and sizes."""
    from eblcli.engine import kernels
    from eblcli.engine.executor import Executor
    from eblcli.engine.program import Program
    from eblcli.inference.answers import Inference
    from eblcli.tasks.detect.sliding.scanner import Scanner

    steps, recorded, add = [], {}, Program.add

    def add_and_note(program: Program, step: Any, *others: Any) -> None:
        steps.append([step.kernel.name, int(step.units), *map(described, step.arguments)])
        add(program, step, *others)

    def finish(name: str) -> None:
        recorded[name] = steps.copy()
        steps.clear()

    with (
        mock.patch.object(Program, "add", add_and_note),
        mock.patch.object(kernels.routines, "_load", lambda name, _: int(digest(name.encode()), 16)),
        mock.patch.object(kernels.jit, "compile_side_by_side"),
        mock.patch.multiple(kernels.jit.Kernel, address=0, function=None),
    ):
        for name, recipe, model in shipped_stages():
            for label, _ in train_steps(recipe, model):
                finish(f"{name}, {label}")
            Executor(model.layout, Inference(model.build(model.input())).answers(), 2)
            finish(f"{name}, inference")
            if model.fields.background:
                Scanner(model, 2)._executor(np.dtype(np.uint8))
                finish(f"{name}, scan")
    return recorded


def trained_weights() -> dict[str, str]:
    """Returns a digest of each stage's weights after a few steps."""
    digests = {}
    for name, recipe, model in shipped_stages():
        start = model.weights.copy()
        for label, train_step in train_steps(recipe, model):
            model.weights[:] = start
            rows = np.arange(train_step.batch)
            for epoch in range(TRAINING_STEPS):
                train_step.advance(epoch, 0, 1, rows, rows + epoch)
            digests[f"{name}, {label}"] = digest(model.weights.tobytes())
    return digests


def record(path: Path, trains: bool) -> None:
    """The width of a vector is fixed when Numba loads, so each width takes a process of its own."""
    recorded = {}
    for lanes, features in FEATURES.items():
        environment = os.environ | {"NUMBA_CPU_FEATURES": features}
        output = subprocess.check_output([sys.executable, __file__, "print"], env=environment)
        recorded |= {f"{name}, {lanes} lanes": steps for name, steps in json.loads(output).items()}
    path.write_text(json.dumps({"programs": recorded, "weights": trained_weights() if trains else {}}))


def without_offsets(steps: list) -> Counter:
    def plain(argument: Any) -> Any:
        return argument[0] if isinstance(argument, list) and argument[0] in PLANNED_SPACES else argument

    return Counter(json.dumps([plain(argument) for argument in step]) for step in steps)


def kernel_counts(steps: Counter) -> dict[str, int]:
    return dict(Counter(json.loads(step)[0] for step in steps.elements()))


def compare(old_path: Path, new_path: Path, renames: list[str]) -> bool:
    """Prints what differs, and returns whether all steps agree up to their order and their buffers."""
    old, new = (json.loads(path.read_text()) for path in (old_path, new_path))
    new_names, verdicts = dict(rename.split("=") for rename in renames), Counter()
    for name, recorded in old["programs"].items():
        before = [[new_names.get(kernel, kernel), *rest] for kernel, *rest in recorded]
        after = new["programs"].get(name, [])
        lost = without_offsets(before) - without_offsets(after)
        gained = without_offsets(after) - without_offsets(before)
        if before == after:
            verdicts["identical"] += 1
        elif not lost and not gained:
            verdicts["reordered"] += 1
            print(f"{name}: the same steps, in another order or other buffers")
        else:
            verdicts["different"] += 1
            print(f"{name}: loses {kernel_counts(lost)}, and gains {kernel_counts(gained)}")
    for name in sorted(old["weights"].keys() & new["weights"].keys()):
        is_same = old["weights"][name] == new["weights"][name]
        verdicts["same weights" if is_same else "other weights"] += 1
        if not is_same:
            print(f"{name}: training gives other bits")
    print(dict(verdicts))
    return not verdicts["different"] and not verdicts["other weights"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["record", "compare", "print"])
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--train", action="store_true", help="also record the weights after a few steps")
    parser.add_argument("--rename", action="append", default=[], metavar="OLD=NEW", help="a kernel's new name")
    options = parser.parse_args()
    if options.action == "print":
        print(json.dumps(programs()))
    elif options.action == "record":
        record(*options.files, options.train)
    else:
        sys.exit(not compare(*options.files, options.rename))


if __name__ == "__main__":
    main()
