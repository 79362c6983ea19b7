"""The packages that add a family of models to the core, which reaches them only through its registries."""

import importlib

EXTENSIONS = ("eblcli.rbm",)
# For each suffix of a file, the module whose `read` opens a pretrained net. A hub name or a folder has no suffix.
BACKBONE_READERS = {"": "eblcli.hub.reader", ".onnx": "eblcli.exchange.onnx_import.reader"}


def load_extensions(part: str) -> None:
    """Imports the module `layers`, `factors` or `losses` of each package, whose classes then register themselves.

    Each registry loads only its part. So `layers` and `factors` may import no more of the core than `modules` does.
    """
    for package in EXTENSIONS:
        importlib.import_module(f"{package}.{part}")
