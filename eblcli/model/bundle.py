"""Copies a trained model into the package: python -m eblcli.model.bundle RUN NAME"""

import sys
from pathlib import Path

from eblcli.data.splits.seen import Seen

from . import file


def bundle(run: Path, name: str) -> None:
    stored = file.load(run)
    for key in ("path", "scenes", "images"):  # they mean nothing on another computer
        stored.notes["recipe"]["data"].pop(key, None)
    if detect := stored.model.net.detect:
        detect.screen = None  # the model holds a copy
        stored.notes["recipe"].get("detect", {}).pop("screen", None)
    for array in Seen().arrays():  # hashes of its training files
        stored.model.store.fixed.pop(array, None)
    file.BUNDLED.mkdir(exist_ok=True)
    file.save(file.Stored(stored.model, stored.notes), file.BUNDLED / f"{name}.safetensors")


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), sys.argv[2])
