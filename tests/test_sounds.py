"""Sounds: their files, the log-mel front end, events, and pictures paired with sounds."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from scipy import signal as scipy_signal
from support import ebl, labels_of, load, save_image, write
from test_layers import run

import eblcli
from eblcli.api.training import Training
from eblcli.data.dataset import Description
from eblcli.data.fields import ClassField, Fields, signal_field
from eblcli.data.generators.dial_tones import DialTones
from eblcli.data.generators.digit_strings import DigitStrings
from eblcli.data.preparation import Preparation
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe
from eblcli.tasks.evaluation import Request

PITCHES = {"up": (400, 1200), "down": (1200, 400), "flat": (800, 800)}
BOTH_PATHS = """
nodes:
  voice: {from: sound, layers: [global_average_pool]}
  both: {from: [input, voice], layers: [full]}
factors: [multi_class: [both, label]]
"""


def chirp(name, seed, rate=8000):
    random = np.random.default_rng(seed)
    seconds, (first, last) = random.uniform(0.2, 0.3), np.multiply(PITCHES[name], random.uniform(0.9, 1.1))
    times = np.arange(round(seconds * rate)) / rate
    return 0.5 * scipy_signal.chirp(times, first, seconds, last) * scipy_signal.windows.tukey(len(times), 0.3)


def save(path, sound, rate=8000, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, **options)
    return path


def save_chirps(pattern, count=2):
    return [
        (save(pattern.format(name, seed % 2, 3 * seed + k), chirp(name, 3 * seed + k)), name)
        for k, name in enumerate(PITCHES)
        for seed in range(count)
    ]


@pytest.mark.parametrize("pattern", ["d/{0}/{2}.wav", "d/{0}_s{1}_{2}.FLAC", "d/take-{0}-{2}.ogg", "d/audio/{2}.wav"])
def test_classes_are_in_folders_names_or_a_list(pattern):
    files = save_chirps(pattern)
    sources = ["d"]
    if "audio" in pattern:
        sources.append(
            write("\n".join(["filename,label", *(f"{Path(f).name},{c}" for f, c in files)]), "d/meta/all.csv")
        )
    for source in sources:
        dataset = load(source)
        found = zip(dataset.splits["all"].files, labels_of(dataset), strict=True)
        assert {(Path(file).name, label) for file, label in found} == {
            (Path(file).name, label) for file, label in files
        }


def test_parts_of_names_are_targets_and_groups():
    save_chirps("d/{0}_s{1}_{2}.wav", 4)
    assert load("d", target="2").fields.classes == ["s0", "s1"]
    for split in load("d", True, group="2", validation=6).splits.values():
        assert len({Path(file).name.split("_")[1] for file in split.files[split.rows]}) == 1
    with pytest.raises(InputError, match="has no part 4"):
        load("d", target="4")


def test_files_that_cannot_be_learnt_from_are_named():
    save_chirps("d/{0}/{2}.wav", 4)
    (
        write("RIFF", "d/up/broken.wav"),
        save("d/up/silent.wav", np.zeros(900)),
        save("d/up/long.wav", np.tile(chirp("up", 0), 9)),
    )
    save("d/background/hum.wav", np.random.default_rng(0).normal(0, 0.1, 8000))
    dataset = load("d")
    assert [
        word in reason for word, reason in zip(["as WAV", "is silent", "as long as"], dataset.skipped, strict=True)
    ] == [True] * 3
    assert labels_of(dataset).count("background") == 3 and dataset.description.shape[2] <= 2400


def test_log_mel_agrees_with_a_short_time_fourier_transform():
    fields = Fields(input=signal_field((1, 1, 2000), rate=8000), label=ClassField(classes=["a", "b"]))
    data = Description(fields, Preparation(sample_type="signal", any_length=True, rate=8000))
    model = Recipe.model_validate({"layers": [{"log_mel": 12}], "energy": "rbf"}).model(data)
    sound = np.random.default_rng(0).normal(size=1500) * np.geomspace(1, 0.001, 1500)
    found = run(model, np.r_[sound, np.full(500, np.nan)].astype("f").reshape(1, 1, 1, -1))[0, :, 0]

    hertz, _, spectrum = scipy_signal.stft(np.pad(sound, (0, 600)), 8000, "hann", 200, 120, detrend="constant")
    mels = np.linspace(*(2595 * np.log10(1 + np.array([60, 3600]) / 700)), 14)
    low, middle, high = ((700 * (10 ** (mels / 2595) - 1))[i : i + 12, None] for i in range(3))
    power = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0) @ np.abs(spectrum) ** 2
    power = power[:, : found.shape[1]] / power.sum(0).max()
    present = ((10 * np.log10(1 + power.sum(0) * 10**4.5) - 10) / 10).clip(0, 1)
    assert present[0] == 1 and present[-1] == 0
    np.testing.assert_allclose(found, 20 * np.log10(1 + power * 10**4.5) / 45 * present, atol=2e-3)


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    save_chirps(f"{folder}/d/{{0}}/{{2}}.wav", 10)
    assert ebl("new", "--data", folder / "d", "--out", folder / "net.yaml").records[0]["template"] == "sounds"
    ebl("train", folder / "net.yaml", "layers.1.random_kernels.kernels=256", "--out", folder / "run")
    return folder / "run"


@pytest.mark.xdist_group("sounds")
def test_a_sound_gets_one_answer_however_it_is_saved(listener):
    sound, fine = chirp("down", 99), chirp("down", 99, 44_100)
    save("new/1.wav", sound), save("new/2.flac", np.c_[fine, fine] / 50, 44_100, subtype="PCM_24")
    save("new/3.wav", np.pad(sound, 20_000), subtype="FLOAT"), save("new/4.mp3", fine, 44_100)
    save("new/5.wav", sound, subtype="PCM_U8"), save("new/6.ogg", fine, 44_100)
    records = ebl("predict", listener, "new").records
    assert [record["label"] for record in records] == ["down"] * 6
    assert [record["energy"] for record in records[1:3]] == pytest.approx([records[0]["energy"]] * 2, abs=0.05)
    assert eblcli.load(listener).predict(np.c_[sound, sound]).labels == ["down"]
    assert "takes sounds" in ebl("predict", listener, save_image("a.png"), status=2).stderr

    ebl("export", listener, "--out", "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    quiet = np.pad(sound / 100, (0, session.get_inputs()[0].shape[3] - len(sound))).astype("f").reshape(1, 1, 1, -1)
    assert session.run(None, {"input": quiet})[0].min() == pytest.approx(records[0]["energy"], abs=0.05)
    ebl("show", listener, "--out", "report.html")


def strung(count):
    random, parts, truth = np.random.default_rng(0), [], []
    for seed in range(count):
        parts.append(np.zeros(random.integers(2000, 8000)))
        name, start = list(PITCHES)[random.integers(3)], sum(map(len, parts)) / 8000
        parts.append(chirp(name, 100 + seed) * random.uniform(0.3, 1))
        truth.append((start, start + len(parts[-1]) / 8000, name))
    sound = np.concatenate(parts)
    return sound + random.normal(0, 0.005, len(sound)), truth


@pytest.mark.xdist_group("sounds")
def test_events_are_found_also_where_the_parts_of_a_recording_meet(listener):
    sound, truth = strung(90)
    events = ebl(
        "detect", save("long.flac", scipy_signal.resample_poly(sound, 2, 1), 16_000), "--model", listener
    ).records
    assert [event["label"] for event in events] == [name for *_, name in truth]
    np.testing.assert_allclose([(x["start"], x["end"]) for x in events], [times[:2] for times in truth], atol=0.05)
    model, random = eblcli.load(listener), np.random.default_rng(0)
    assert model.events(random.normal(size=80_000), threshold=0) == model.events(np.zeros(8000)) == []


@pytest.mark.xdist_group("sounds")
def test_the_memory_of_a_search_does_not_grow_with_the_recording(listener):
    model, peaks = eblcli.load(listener), []
    for minutes in (1, 1, 6):
        save("long.wav", np.random.default_rng(0).normal(0, 0.1, 480_000 * minutes))
        tracemalloc.start()
        model.events("long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_pairs_have_one_class_and_no_sound_is_in_two_splits():
    save_chirps("sounds/{0}/{2}.wav", 6)
    for number in range(60):
        save_image(f"pictures/{list(PITCHES)[number % 3]}/{number}.png", number)
    dataset = load("pictures", True, paired={"voice": "sounds"}, test=0.3, validation=0)
    sounds = load("sounds")
    class_of = {
        x[0, 0, :50].tobytes(): name for x, name in zip(sounds.splits["all"].inputs, labels_of(sounds), strict=True)
    }
    used = {name: [x[0, 0, :50].tobytes() for x in split.arrays["voice"]] for name, split in dataset.splits.items()}
    assert not set(used["train"]) & set(used["test"])
    assert all([class_of[key] for key in keys] == labels_of(dataset, name) for name, keys in used.items())


def test_a_split_in_which_nothing_can_be_paired_is_left_out():
    for split, names in (("train", ["up", "down"]), ("test", ["up"])):
        for name in names:
            save_image(f"pictures/{split}/{name}/1.png")
    for seed, place in enumerate(["train/up", "train/down", "test/down"]):
        save(f"sounds/{place}/1.wav", chirp("flat", seed))
    assert set(load("pictures", paired={"sound": "sounds"}).splits) == {"train"}


def test_a_run_measured_with_other_sounds_still_has_its_own_data():
    save_chirps("sounds/{0}/{2}.wav", 6)
    shutil.copytree("sounds", "others")
    for number in range(30):
        save_image(f"pictures/{list(PITCHES)[number % 3]}/{number}.png")
    shutil.copytree("pictures", "copies")
    net = write("data: {path: pictures, paired: {sound: sounds}}\nfields: {sound: sound}\n" + BOTH_PATHS)
    Training(str(net), [], 1, Path("run"))
    options = {"is_new_data": False, "sound": Path("others")}
    own, other = (Request(Path("run"), data, None, options, 1) for data in (None, Path("copies")))
    assert own.is_own_data and not other.is_own_data
    assert own.source.paired["sound"].path.name == "others"


def test_a_belief_net_names_a_picture_a_sound_or_both_and_draws_what_it_hears():
    sizes = ["nodes.picture.layers.2.rbm.hidden=100", "nodes.top.layers.0.rbm.hidden=100", "stages.0.train.epochs=60"]
    sizes += ["stages.1.train.epochs=5", "stages.2.train.epochs=15"]
    ebl("train", "picture-and-sound", *sizes, "--out", "run")
    both, seen, heard = (
        ebl("eval", "run", *x).records[0]["error"] for x in ([], ["--without", "sound"], ["--without", "input"])
    )
    assert both < 0.05 and heard < 0.1 and seen < 0.75

    tone = DialTones().draw(np.array([7]), np.random.default_rng(5))[0].ravel()
    save("seven.wav", tone[~np.isnan(tone)] / 2, 4000)
    assert ebl("predict", "run", "seven.wav").records[0]["label"] == "7"
    drawn = ebl("sample", "run", "--sound", "seven.wav", "--steps", 100, "--count", 16, "--out", "drawn.npy").records
    assert {record["label"] for record in drawn} == {"7"}
    pictures, digits = DigitStrings(length=1, noise=0).draw(np.arange(2000), np.random.default_rng(0))
    means = [pictures[digits == digit].mean(0).ravel() for digit in range(10)]
    assert np.corrcoef(np.load("drawn.npy").mean(0).ravel(), means)[0, 1:].argmax() == 7
    assert len(ebl("predict", "run", "drawn.npy").records) == 16
    assert len(ebl("predict", "run", "drawn.npy", "--sound", "seven.wav").records) == 16
