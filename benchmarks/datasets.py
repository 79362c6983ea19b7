"""Build speed against Pillow, growth with the data, and the cost of distortions: python benchmarks/datasets.py"""

import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from eblcli.data.fields import ClassField, Fields, PictureField

ROUNDS = 3
FOLDERS = [(60, (4000, 3000), 64), (3000, (500, 375), 64), (40_000, (64, 64), 32)]  # files, their size, the samples'
AFFINE = "train.distortions={shift: 1.5, scale: 0.1, stretch: 0.1, rotation: 10, shear: 8}"


def load_with_pillow(job):
    with Image.open(job[0]) as image:
        return np.asarray(image.convert("RGB").resize((job[1], job[1]), Image.Resampling.BILINEAR))


def pillow_loop(folder, side):
    jobs = [(str(path), int(side)) for path in sorted(Path(folder).glob("*/*.jpg"))]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.save(f"{folder}.npy", np.stack(pool.map(load_with_pillow, jobs)))


def write_photographs(folder, count, size):
    """Smooth shapes with grain, which compress about as photographs do. Eight, each with many endings."""
    random, contents = np.random.default_rng(0), []
    for label in "ab":
        (folder / label).mkdir(parents=True)
    for _ in range(8):
        smooth = Image.fromarray(random.integers(30, 220, (9, 12, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
        Image.fromarray(np.asarray(smooth) + random.integers(0, 16, (*size[::-1], 1), np.uint8)).save(
            folder / "x.jpg", quality=90
        )
        contents.append((folder / "x.jpg").read_bytes())
    (folder / "x.jpg").unlink()
    for number in range(count):
        (folder / "ab"[number % 2] / f"{number}.jpg").write_bytes(contents[number % 8])


def measure(*arguments):
    """Seconds, and the peak of the heap in MB: resident memory that is not a mapped file."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2].split()
            peak = max(peak, int(status[0]) if status else 0)
            time.sleep(0.01)
    assert process.returncode == 0, arguments
    return time.perf_counter() - began, peak / 1024


def build(folder, side):
    return "-m", "eblcli", "dataset", "build", folder, f"size={side}", "--out", f"{folder}-built", "--threads", 2


def build_speed(scratch):
    for count, size, side in FOLDERS:
        write_photographs(folder := scratch / str(count), count, size)
        rounds = [(measure(*build(folder, side))[0], measure(__file__, folder, side)[0]) for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{count:,} JPEGs of {size} to {side}: ebl {ours:.2f} s, Pillow {theirs:.2f} s; {theirs / ours:.2f}×")


def growth(scratch):
    results = []
    for number, count in enumerate((4000, 4000, 40_000)):  # the first fills the kernel cache
        write_photographs(folder := scratch / f"growth{number}", count, (64, 64))
        train = (
            "-m",
            "eblcli",
            "train",
            "lenet5",
            f"data.path={folder}-built",
            "train.epochs=1",
            "--out",
            f"{folder}-run",
        )
        results.append([measure(*build(folder, 64)), measure(*train)])
    for job, small, large in zip(("Building", "Training"), *results[1:], strict=True):
        print(
            f"{job}, ten times the data: {large[0] / small[0]:.1f}× the time; heap {small[1]:.0f} to {large[1]:.0f} MB"
        )


def distortion_cost():
    from peers import ebl_runner

    from eblcli.data.dataset import Description
    from eblcli.learning.recipes.recipe import find_net, read_recipe

    random, runs = np.random.default_rng(0), []
    inputs, labels = random.integers(0, 256, (2048, 1, 28, 28), np.uint8), random.integers(0, 10, 2048)
    for overrides in ([], [(AFFINE, ".")]):
        recipe = read_recipe(find_net("lenet5"), overrides)
        model = recipe.model(
            Description(Fields(input=PictureField(shape=(1, 28, 28)), label=ClassField(classes=list("0123456789"))))
        )
        runs.append(ebl_runner(model, recipe, inputs, labels, 1))

    def seconds(run):
        began = time.perf_counter()
        run(np.arange(2048))
        return time.perf_counter() - began

    kept = statistics.median(seconds(runs[0]) / seconds(runs[1]) for _ in range(30))
    print(f"Affine distortion costs {1 - kept:.0%} of LeNet-5's samples/s")


if __name__ == "__main__":
    if sys.argv[1:]:
        pillow_loop(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            build_speed(Path(scratch))
            growth(Path(scratch))
        distortion_cost()
