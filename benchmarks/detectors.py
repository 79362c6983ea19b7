"""The whole of `detect` on one 640×480 picture at a time, in pictures a second.

python benchmarks/detectors.py PHOTOS --yunet FILE.onnx    the bundled face detector, against YuNet in OpenCV
python benchmarks/detectors.py PHOTOS --dense RUN          a dense detector, against ONNX Runtime on its own export

Every job goes from decoded pixels to boxes, so it includes scaling and suppression.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from race import Ratio, Track, heading, row

SIZE, PICTURES = (640, 480), 20


def pictures_in(folder, mode):
    paths = sorted(path for path in Path(folder).iterdir() if path.suffix.lower() in (".jpg", ".png"))
    return [Image.open(path).convert(mode).resize(SIZE) for path in paths[:: max(1, len(paths) // PICTURES)]]


def ours(model, folder, threads):
    from eblcli.model import file
    from eblcli.tasks.detect.detector import Search
    from eblcli.tasks.detect.kinds import detector_of

    model = file.load(Path(model)).model
    model.weights.flags.writeable = False
    detector, mode = detector_of(model, threads), "L" if model.net.input.net_shape[0] == 1 else "RGB"
    pictures = [np.atleast_3d(picture).transpose(2, 0, 1) for picture in pictures_in(folder, mode)]
    return partial(detector.detect, search=Search()), pictures


def yunet(path, folder, threads):
    import cv2

    cv2.setNumThreads(threads)
    pictures = [np.array(picture)[..., ::-1].copy() for picture in pictures_in(folder, "RGB")]
    return cv2.FaceDetectorYN.create(path, "", SIZE).detect, pictures


def onnx_runtime(path, folder, threads):
    """As in docs/onnx.md."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    settings, inputs = json.loads(session.get_modelmeta().custom_metadata_map["detect"]), session.get_inputs()
    zoom = settings.get("zoom") or min(settings["fit"][0] / SIZE[1], settings["fit"][1] / SIZE[0])
    sizes = [[round(side * zoom / 2**level) for side in SIZE] for level in range(len(inputs))]

    def detect(picture):
        levels = [np.atleast_3d(picture.resize(size, Image.BILINEAR)).transpose(2, 0, 1)[None] for size in sizes]
        return session.run(None, {x.name: level / np.float32(255) for x, level in zip(inputs, levels, strict=True)})

    return detect, pictures_in(folder, settings["mode"])


def prepare(contestants, folder, name, threads):
    contestant, model = contestants[name]
    detect, pictures = contestant(model, folder, threads)
    return lambda units: len([detect(picture) for picture in pictures])  # all of them, since their costs differ


def race(work, contestants, folder):
    for threads in (1, 2):
        with Track(threads) as track:
            speeds = track.race(partial(prepare, contestants, folder), list(contestants))
        (_, our_speeds), (peer, theirs) = speeds.items()
        medians = [f"{statistics.median(each):.1f}" for each in (our_speeds, theirs)]
        row(work, threads, medians[0], peer, medians[1], Ratio.of(our_speeds, theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("--yunet")
    parser.add_argument("--dense")
    settings = parser.parse_args()
    heading("Detector", "Threads", "ebl", "Peer", "Its speed", "Ratio")
    if settings.yunet:
        race("faces", {"ebl": (ours, "faces"), "YuNet": (yunet, settings.yunet)}, settings.photos)
    if settings.dense:
        with tempfile.TemporaryDirectory() as folder:
            exported = f"{folder}/detector.onnx"
            subprocess.run([sys.executable, "-m", "eblcli", "export", settings.dense, "--out", exported], check=True)
            race("dense", {"ebl": (ours, settings.dense), "ONNX Runtime": (onnx_runtime, exported)}, settings.photos)


if __name__ == "__main__":
    main()
