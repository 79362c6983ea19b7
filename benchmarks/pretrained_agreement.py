"""Compares imported nets with timm: on photographs, and again after export. It needs timm and ONNX Runtime.

    python benchmarks/pretrained_agreement.py one.jpg two.jpg
    python benchmarks/pretrained_agreement.py one.jpg two.jpg --models timm/resnet18.a1_in1k --size 200x300
    python benchmarks/pretrained_agreement.py one.jpg two.jpg --random --size 75x90 --models resnet26d efficientnet_b1

Each side reads and scales the photographs itself. With --random, timm draws the weights, and nothing is downloaded.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image

TOLERANCE = 1e-3
MODELS = [
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/mobilenetv3_large_100.ra_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/vit_small_patch14_dinov2.lvd142m",
]


def ebl(*arguments):
    command = [sys.executable, "-m", "eblcli", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return [json.loads(line) for line in result.stdout.splitlines()]


def draw_weights(net, inputs):
    """Gives the net random weights, and statistics that keep its values at a usual scale on these inputs."""
    for key, values in net.named_parameters():
        if values.ndim == 1 or key.endswith("_token"):  # timm starts these at 0 or 1, which would hide mistakes
            is_gain = key.endswith(("weight", "gamma"))
            values.data.uniform_(0.7, 1.3) if is_gain else values.data.normal_(0, 0.2)
    if norms := [module for module in net.modules() if isinstance(module, torch.nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1
        net.train()(torch.cat([inputs, inputs.flip(2), -inputs]))
        for norm in norms:
            norm.running_var += 0.01


def differences(name, photographs, size, is_random, folder):
    net = timm.create_model(name) if is_random else timm.create_model(f"hf-hub:{name}", pretrained=True)
    settings = timm.data.resolve_data_config(net.pretrained_cfg)
    settings["input_size"] = (3, *size) if size else settings["input_size"]
    transform = timm.data.create_transform(**settings | {"mean": (0, 0, 0), "std": (1, 1, 1)})
    pictures = torch.stack([transform(Image.open(path).convert("RGB")) for path in photographs])
    mean, deviation = (torch.tensor(settings[key])[:, None, None] for key in ("mean", "std"))
    inputs = (pictures - mean) / deviation
    if is_random:
        draw_weights(net, inputs)
        timm.models.save_for_hf(net, folder / "saved", safe_serialization=True)
    if size and hasattr(net, "set_input_size"):
        net.set_input_size(size)
    expected = net.eval()(inputs).numpy()

    model, exported = folder / "model", folder / "model.onnx"
    ebl(
        "import",
        folder / "saved" if is_random else name,
        "--out",
        model,
        *(["--size", "{}x{}".format(*size)] if size else []),
    )
    found = np.array([line["output"] for line in ebl("predict", model, *photographs, "--node", "layers")])
    ebl("export", model, "--out", exported)
    results = onnxruntime.InferenceSession(exported)
    names = [output.name for output in results.get_outputs()]
    again = dict(zip(names, results.run(None, {"input": pictures.numpy()}), strict=True))
    again = -again["energies"] if net.num_classes else again["output"]
    return {
        "between pictures": np.ptp(expected, axis=0).max(),
        "ebl": abs(found - expected).max(),
        "exported": abs(again - expected).max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photographs", nargs="+")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), metavar="ROWSxCOLUMNS")
    parser.add_argument("--random", action="store_true")
    arguments, worst = parser.parse_args(), 0
    torch.manual_seed(0)
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            found = differences(name, arguments.photographs, arguments.size, arguments.random, Path(folder))
        print(f"{name:46}", *(f"{key} {value:.1e}" for key, value in found.items()), sep="  ", flush=True)
        worst = np.max([worst, found["ebl"], found["exported"]])
    sys.exit(0 if worst <= TOLERANCE else f"The largest difference is over {TOLERANCE}.")


if __name__ == "__main__":
    main()
