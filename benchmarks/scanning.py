"""Images/s at 640×480 against PyTorch and ONNX Runtime: python benchmarks/scanning.py [MODEL]

All three build the same pyramid with ebl's code and score every window of it. The peers have no sparse tables, so they
get the same weights with zeros between; a fully connected twin shows how much of the ratio that explains.
"""

import io
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from peers import layers_of
from PIL import Image
from race import Ratio, heading, row
from torch import nn

from eblcli.model import file
from eblcli.model.model import Model
from eblcli.tasks.detect.detector import Search
from eblcli.tasks.detect.pyramid import Pyramid
from eblcli.tasks.detect.sliding.detector import SlidingDetector

ROUNDS = 7


def torch_twin(model):
    """With the input's scaling and normalisation folded into the first layer."""
    modules = []
    for index, (layer, before, after) in enumerate(layers_of(model)):
        if layer.name in ("convolution", "full"):
            weight, bias = (model.parameters[f"layers.{index}.{name}"] for name in ("weight", "bias"))
            dense = np.zeros((after[0], before[0], *getattr(layer, "kernel", before[1:])), np.float32)
            if layer.name == "full":
                dense[...] = weight.reshape(dense.shape)
            else:
                sources, targets = model.store.connectivity[f"layers.{index}"].pairs().T
                dense[targets, sources] = weight
            if not modules:
                mean, deviation = model.store.fixed["input.statistics"][:, :, None, None]
                dense, bias = dense / deviation / 255, bias - (dense * mean / deviation).sum((1, 2, 3))
            modules.append(nn.Conv2d(before[0], after[0], dense.shape[2:]))
            modules[-1].load_state_dict({"weight": torch.tensor(dense), "bias": torch.tensor(bias)})
        elif layer.name != "dropout":
            modules.append(
                nn.MaxPool2d(layer.size) if layer.name == "max_pool" else {"relu": nn.ReLU}[layer.name](True)
            )
    return nn.Sequential(*modules).eval()


def onnx_runner(net, threads):
    saved, options = io.BytesIO(), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        axes = {"x": {2: "rows", 3: "columns"}}
        torch.onnx.export(net, torch.zeros(1, 1, 64, 64), saved, input_names=["x"], dynamic_axes=axes, dynamo=False)
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(saved.getvalue(), options)
    return lambda picture: session.run(None, {"x": picture[None].astype(np.float32)})[0][0]


def torch_runner(net, layout):
    net = net.to(memory_format=layout)

    @torch.inference_mode()
    def run(picture):
        return net(torch.from_numpy(picture[None]).float().contiguous(memory_format=layout))[0].numpy()

    return run


def race(name, model, threads, image, refines=True):
    torch.set_num_threads(threads)
    detector = SlidingDetector(model, threads)
    levels = detector.levels((640, 480), Search())
    sizes = [[round(side * detector.window[0] / height) for side in (480, 640)] for height in levels.heights]

    def pictures():
        pyramid = Pyramid(image)
        return [pyramid.cut(np.array([[0, 0, 640, 480]], float), size)[0] for size in sizes]

    runners = {
        "PyTorch": torch_runner(torch_twin(model), torch.contiguous_format),
        "PyTorch, channels last": torch_runner(torch_twin(model), torch.channels_last),
        "ONNX Runtime": onnx_runner(torch_twin(model), threads),
    }
    for run in runners.values():
        np.testing.assert_allclose(run(pictures()[3])[0], detector.scanner.energies(pictures())[3][0], atol=2e-3)
    jobs = {peer: lambda run=run: [run(picture) for picture in pictures()] for peer, run in runners.items()}
    jobs |= {"scan": lambda: detector.scanner.energies(pictures())}
    jobs |= {"detect": lambda: detector.detect(image, Search())} if refines else {}

    speeds = {job: [] for job in jobs}
    for _ in range(ROUNDS):
        for job, run in jobs.items():
            time.sleep(0.1)  # lets the last one's threads stop spinning
            began = time.perf_counter()
            run(), run()
            speeds[job].append(2 / (time.perf_counter() - began))
    typical = {job: statistics.median(values) for job, values in speeds.items()}
    peer = max(runners, key=typical.get)
    ratio, refined = Ratio.of(speeds["scan"], speeds[peer]), f"{typical['detect']:.1f}" if refines else ""
    row(name, threads, f"{typical['scan']:.1f}", peer, f"{typical[peer]:.1f}", ratio, refined)


def dense_twin(model):
    net = model.net.plain()
    for layer in net["layers"]:
        if isinstance(layer, dict) and "rtbl" in layer.get("convolution", ()):
            layer["convolution"]["maps"] = layer["convolution"].pop("rtbl")[1]
    return Model(type(model.net).model_validate(net), model.fields)


def main(name="faces"):
    model = file.load(Path(name)).model
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)).resize((640, 480))
    image = np.asarray(image)[None]
    heading("Net", "Threads", "ebl scan, images/s", "Fastest peer", "Its images/s", "Ratio", "With refinement")
    for threads in (1, 2):
        race(name, model, threads, image)
        race("its dense twin", dense_twin(model), threads, image, refines=False)  # its weights are random


if __name__ == "__main__":
    main(*sys.argv[1:])
