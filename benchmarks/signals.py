"""Signals and sounds, by `ebl new --data`, `ebl train` and `ebl eval`. It needs aeon, and the data's folder.

python benchmarks/signals.py DATA series     # four UCR and UEA sets, beside aeon's MiniRocket
python benchmarks/signals.py DATA digits     # spoken digits, and the events in ten minutes of them
    python benchmarks/signals.py DATA both       # written and spoken digits together
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import eblcli

SETS = ("GunPoint", "OSULeaf", "BasicMotions", "JapaneseVowels")
RATE, SECONDS = 8000, 600
PEER = """
import sys
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.datasets import load_from_ts_file
import numpy as np
(x, y), (new, truth) = (load_from_ts_file(f"{sys.argv[1]}_{split}.ts") for split in ("TRAIN", "TEST"))
steps = max(signal.shape[1] for signal in [*x, *new])
x, new = (np.array([np.pad(s, ((0, 0), (0, steps - s.shape[1]))) for s in signals]) for signals in (x, new))
print(MiniRocketClassifier(random_state=int(sys.argv[2]), n_jobs=-1).fit(x, y).score(new, truth))
"""


def ebl(*arguments: object, folder: Path) -> list[dict]:
    command = [sys.executable, "-m", "eblcli", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def trained(data: Path, seed: int, folder: Path) -> tuple[float, float, float]:
    """Returns the test accuracy, and the seconds of training and of scoring."""
    ebl("new", "--data", data, "--force", folder=folder)
    began = time.perf_counter()
    ebl("train", "net.yaml", "--seed", seed, "--out", "run", "--force", folder=folder)
    ended = time.perf_counter()
    return 1 - ebl("eval", "run", folder=folder)[0]["error"], ended - began, time.perf_counter() - ended


def series(data: Path, folder: Path, peer_python: str) -> None:
    for name in SETS:
        own, peer = [], []
        for seed in (9, 0, 1, 2):  # the first warms both up
            own.append(trained(data / "series" / name, seed, folder))
            began, command = (
                time.perf_counter(),
                [peer_python, "-c", PEER, str(data / "series" / name / name), str(seed)],
            )
            peer.append((float(subprocess.check_output(command)), time.perf_counter() - began))
        (accuracy, training, scoring), (theirs, seconds) = np.mean(own[1:], 0), np.mean(peer[1:], 0)
        print(f"{name}: {accuracy:.2%} in {training:.1f} + {scoring:.1f} s; MiniRocket {theirs:.2%} in {seconds:.1f} s")


def strung(files: list[Path], decibels: float, path: Path, pauses: tuple[float, float] | None = None) -> list[tuple]:
    """Writes the clips in random order, at loudnesses over 12 dB, in noise so far below the middle one.

    Returns the start, the end and the digit of each.
    """
    random, truth, parts, at = np.random.default_rng(0), [], [], 0
    clips = [(soundfile.read(file)[0], file.name[0]) for file in random.permutation(np.array(files))]
    mean_pause = (SECONDS - sum(len(clip) for clip, _ in clips) / RATE) / len(clips)
    for clip, digit in clips:
        pause = np.zeros(round(RATE * random.uniform(*pauses or (0.2, 2 * mean_pause - 0.2))))
        parts += [pause, 0.02 * clip / clip.std() * 2 ** random.uniform(-1, 1)]
        at += len(pause) + len(clip)
        truth.append(((at - len(clip)) / RATE, at / RATE, digit))
    sound = np.concatenate(parts)
    soundfile.write(path, sound + random.normal(0, 0.02 * 10 ** (-decibels / 20), len(sound)), RATE)
    return truth


def found_and_false(events: list[dict], truth: list[tuple]) -> tuple[float, float]:
    """An event is right if its middle lies in a clip of its class, which no other event has found."""
    found = {
        clip
        for x in events
        for clip in truth
        if clip[0] <= (x["start"] + x["end"]) / 2 <= clip[1] and clip[2] == x["label"]
    }
    return len(found) / len(truth), 1 - len(found) / max(1, len(events))


def digits(data: Path, folder: Path) -> None:
    files, rows = sorted((data / "spoken-digits" / "test").glob("*.wav")), []
    for seed in range(3):
        accuracy, seconds, _ = trained(data / "spoken-digits", seed, folder)
        rows.append([accuracy, seconds])
        for decibels in (20, 10):
            truth = strung(files, decibels, folder / "long.wav")
            rows[-1] += found_and_false(ebl("detect", "long.wav", "--model", "run", folder=folder), truth)
    line = "{:.2%} in {:.0f} s. Events at 20 dB: {:.1%} found, {:.1%} false; at 10 dB: {:.1%} found, {:.1%} false"
    print(line.format(*np.mean(rows, 0)))
    ebl("new", "--data", data / "spoken-digits" / "train", "group=2", "--force", folder=folder)
    error = ebl("train", "net.yaml", "train.folds=6", "--out", "run", "--force", folder=folder)[0]["validation_error"]
    print(f"With each speaker left out in turn: {1 - error:.2%}")


def damaged(
    pictures: np.ndarray, labels: np.ndarray, sounds: list[Path], deviation: float, decibels: float, folder: Path
) -> None:
    """Writes noisy.npz with noise of this deviation, where white is 1, and the folder `noisy` of sounds."""
    random = np.random.default_rng(0)
    noisy = (pictures + random.normal(0, 255 * deviation, pictures.shape)).clip(0, 255).astype(np.uint8)
    np.savez(folder / "noisy.npz", x_test=noisy, y_test=labels)
    (folder / "noisy").mkdir(exist_ok=True)
    for file in sounds:
        clip = soundfile.read(file)[0]
        clip += random.normal(0, clip.std() * 10 ** (-decibels / 20), len(clip))
        soundfile.write(folder / "noisy" / file.name, clip / np.abs(clip).max(), RATE)


def noisy_errors(folder: Path) -> list[float]:
    """Returns those from the picture, from the sound, and from both."""
    command = ["eval", "run", "--data", "noisy.npz", "--sound", "noisy"]
    return [
        ebl(*command, *rest, folder=folder)[0]["error"] for rest in (["--without", "sound"], ["--without", "input"], [])
    ]


def share_read(sounds: list[Path], folder: Path) -> float:
    """Draws digits for each sound, and has the run `reader` read them."""
    reader, right = eblcli.load(folder / "reader"), []
    for seed, file in enumerate(sounds):
        ebl(
            "sample",
            "run",
            "--sound",
            file,
            "--count",
            16,
            "--seed",
            seed,
            "--out",
            "drawn.npy",
            "--force",
            folder=folder,
        )
        right += [label == file.name[0] for label in reader.predict(np.load(folder / "drawn.npy")).labels]
    return float(np.mean(right))


def both(data: Path, folder: Path) -> None:
    files = (data / "mnist" / f"t10k-{name}-ubyte.gz" for name in ("images-idx3", "labels-idx1"))
    pictures, labels = (np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8) for file in files)
    sounds, rows = sorted((data / "spoken-digits" / "test").glob("*.wav")), []
    ebl("train", "lenet5", f"data.path={data / 'mnist'}", "--out", "reader", folder=folder)
    for seed in range(3):
        ebl("new", "--data", data / "mnist", f"paired.sound={data / 'spoken-digits'}", "--force", folder=folder)
        began = time.perf_counter()
        ebl("train", "net.yaml", "--seed", seed, "--out", "run", "--force", folder=folder)
        rows.append([time.perf_counter() - began, share_read(sounds[seed::15], folder)])
        for deviation, decibels in ((0.3, 10), (0.5, 0)):
            damaged(pictures[16:].reshape(-1, 28, 28), labels[8:], sounds, deviation, decibels, folder)
            rows[-1] += noisy_errors(folder)
    errors = "picture {:.1%}, sound {:.1%}, both {:.1%}"
    line = (
        f"{{:.0f}} s; {{:.1%}} of the drawn digits are read. Errors in mild noise: {errors}; in heavy noise: {errors}"
    )
    print(line.format(*np.mean(rows, 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("work", choices=["series", "digits", "both"])
    parser.add_argument("--peer-python", default=sys.executable, help="the Python that has aeon")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.work == "series":
            series(given.data, Path(scratch), given.peer_python)
        else:
            (digits if given.work == "digits" else both)(given.data, Path(scratch))
