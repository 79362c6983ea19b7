"""Forward passes of pretrained nets at 224×224, against ONNX Runtime and PyTorch, and `ebl predict` from launch.

python benchmarks/pretrained.py [NET...] [--threads 1 2] [--launch PICTURE]
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial

import numpy as np
from race import Ratio, Track, heading, row

NETS = {
    "resnet18": "resnet18.a1_in1k",
    "mobilenetv3": "mobilenetv3_large_100.ra_in1k",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
}
SIZE, BATCH = 224, 16
OURS, PEERS = "ebl", ["ONNX Runtime", "PyTorch", "PyTorch, channels last"]
TIMM_SCRIPT = """
import sys, timm, torch
from PIL import Image
net = timm.create_model(sys.argv[1], pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
with torch.inference_mode():
    print(net(transform(Image.open(sys.argv[2]).convert("RGB"))[None]).argmax())
"""


def timm_net(net):
    import timm

    return timm.create_model(NETS[net], pretrained=True, **({"img_size": SIZE} if net == "dinov2" else {})).eval()


@cache
def ebl_model(net):
    from eblcli.data.dataset import Description
    from eblcli.data.fields import Fields, field_for_shape
    from eblcli.learning.recipes.recipe import Recipe

    layer = {"model": f"timm/{NETS[net]}", "output": "embedding" if net == "dinov2" else "logits"}
    recipe = Recipe.model_validate(
        {"input": {"shape": [3, SIZE, SIZE]}, "layers": [{"pretrained": layer}], "factors": [{"l1": {"of": "layers"}}]}
    )
    model = recipe.model(Description(Fields(input=field_for_shape((3, SIZE, SIZE)))))
    model.weights.flags.writeable = False  # as in a model that is loaded to predict
    return model


def ebl_runner(net, pictures, threads):
    from eblcli.inference.answers import Predictor

    return partial(Predictor(ebl_model(net), threads, "layers", alone=True).all, pictures)


def onnx_runner(net, pictures, threads):
    """The file is exported for this very batch size, so that ONNX Runtime knows all shapes."""
    import onnxruntime
    import torch

    inputs, exported, options = pictures / np.float32(255), io.BytesIO(), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(timm_net(net), torch.from_numpy(inputs), exported, input_names=["x"], dynamo=False)
    options.intra_op_num_threads = threads
    return partial(onnxruntime.InferenceSession(exported.getvalue(), options).run, None, {"x": inputs})


def torch_runner(net, pictures, threads, channels_last):
    """Freezing folds the batch normalisations into the convolutions."""
    import torch

    torch.set_num_threads(threads)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    inputs = torch.from_numpy(pictures / np.float32(255)).contiguous(memory_format=layout)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        frozen = torch.jit.freeze(torch.jit.trace(timm_net(net).to(memory_format=layout), inputs, check_trace=False))
    return partial(torch.inference_mode()(frozen), inputs)


RUNNERS = {
    OURS: ebl_runner,
    "ONNX Runtime": onnx_runner,
    "PyTorch": partial(torch_runner, channels_last=False),
    "PyTorch, channels last": partial(torch_runner, channels_last=True),
}


def prepare(net, batch, name, threads):
    run = RUNNERS[name](net, np.random.default_rng(0).integers(0, 256, (batch, 3, SIZE, SIZE), np.uint8), threads)

    def job(units):
        """A batch of the largest net takes seconds, so two units are one call."""
        for _ in range(units // 2):
            run()
        return units // 2 * batch

    return job


def forward_passes(nets, thread_counts):
    heading("Net", "Batch", "Threads", "Pictures/s", *PEERS, "Against the fastest")
    for threads in thread_counts:
        with Track(threads) as track:
            for net, batch in ((net, batch) for net in nets for batch in (1, BATCH)):
                speeds = track.race(partial(prepare, net, batch), [OURS, *PEERS])
                medians = {name: statistics.median(values) for name, values in speeds.items()}
                ratio = Ratio.of(speeds[OURS], speeds[max(PEERS, key=medians.get)])
                spread = f"{ratio.median:.2f}× ({ratio.least:.2f}–{ratio.most:.2f})"
                row(net, batch, threads, *(f"{speed:.1f}" for speed in medians.values()), spread)


def seconds(*command, **environment):
    began = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - began


def launches(nets, picture):
    """The timm script is spared the hub's check for a newer file."""
    heading("Net", "First run, s", "Later runs, s", "A timm script, s")
    for net in nets:
        with tempfile.TemporaryDirectory() as folder:
            seconds("-m", "eblcli", "import", f"timm/{NETS[net]}", "--out", f"{folder}/model")
            ours = partial(seconds, "-m", "eblcli", "predict", f"{folder}/model", picture, EBL_CACHE=f"{folder}/cache")
            theirs = partial(seconds, "-c", TIMM_SCRIPT, NETS[net], picture, HF_HUB_OFFLINE="1")
            first, later = ours(), np.median([(ours(), theirs()) for _ in range(5)], 0)
            row(net, *(f"{value:.1f}" for value in (first, *later)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=list(NETS), metavar="NET", help=", ".join(NETS))
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--launch", metavar="PICTURE", help="time whole commands instead")
    arguments = parser.parse_args()
    if arguments.launch:
        launches(arguments.nets, arguments.launch)
    else:
        forward_passes(arguments.nets, arguments.threads)
