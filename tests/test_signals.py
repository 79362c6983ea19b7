"""Signals of any length: their files, their padding, their features and their events."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ebl, labels_of, load, sizes, write
from test_layers import run

import eblcli
from eblcli.data.dataset import Description
from eblcli.data.distortions import Distortions
from eblcli.data.fields import ClassField, Fields, signal_field
from eblcli.data.preparation import Preparation
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe

NAN = np.nan


def model_of(layers, shape, any_length=True):
    fields = Fields(input=signal_field(shape, any_length), label=ClassField(classes=["a", "b"]))
    made = Preparation(sample_type="signal", any_length=any_length)
    return Recipe.model_validate({"layers": layers, "energy": "rbf"}).model(Description(fields, made))


def padded(signals, steps):
    return np.array([np.pad(x, ((0, 0), (0, steps - x.shape[1])), constant_values=NAN)[:, None] for x in signals], "f")


def wave(period, steps, random):
    return np.sin(2 * np.pi * (np.arange(steps) / period + random.random())) + random.normal(0, 0.1, steps)


def along(name, size, stride, padding, **others):
    window = {"kernel" if name == "convolution" else "size": [1, size], "stride": [1, stride]}
    return {name: window | {"padding": [0, min(padding, size - 1)], **others}}


LAYERS = st.one_of(
    st.builds(along, st.just("convolution"), st.integers(1, 4), st.integers(1, 2), st.integers(0, 2), maps=st.just(3)),
    st.builds(along, st.sampled_from(["max_pool", "average_pool"]), st.just(3), st.integers(1, 2), st.integers(0, 1)),
    st.sampled_from(["sigmoid", "bias", "batch_norm", "layer_norm"]),
)


@settings(max_examples=12)
@given(st.lists(LAYERS, max_size=3), st.sampled_from(["global_average_pool", "global_max_pool"]), st.integers(24, 30))
def test_a_padded_signal_gets_the_answer_of_a_net_for_its_own_length(layers, last, steps):
    random = np.random.default_rng(steps)
    own, longer = model_of([*layers, last], (2, 1, steps), None), model_of([*layers, last], (2, 1, 33))
    own.weights[:] = longer.weights[:] = own.weights + random.uniform(0.1, 0.5, own.weights.shape)
    signals = random.normal(-1, 1, (3, 2, steps))
    np.testing.assert_allclose(run(longer, padded(signals, 33)), run(own, padded(signals, steps)), atol=1e-4)


def test_a_layer_that_would_mix_in_the_padding_is_refused():
    with pytest.raises(InputError, match="cannot tell a signal from its padding"):
        model_of(["global_norm"], (2, 1, 20))


def test_random_kernels_agree_with_their_definition():
    model, random = model_of([{"random_kernels": {"kernels": 16, "span": 17}}], (3, 1, 25)), np.random.default_rng(0)
    model.weights[:] = random.normal(size=model.weights.shape)
    signals = [random.normal(size=(3, steps)) for steps in (25, 11, 1)]
    for signal, found in zip(signals, run(model, padded(signals, 25)), strict=True):
        both, expected = np.r_[signal, np.diff(signal, prepend=signal[:, :1])], []
        for dilation in (1, 2):
            weights, y = (model.parameters[f"layers.0.{name}_{dilation}"] for name in ("weight", "bias"))
            y = np.tile(y[:, None], signal.shape[1]).astype(float)
            for (source, target), taps in zip(model.store.fixed["layers.0.table"], weights, strict=True):
                spread = np.kron(taps.ravel(), np.eye(dilation)[0])[: 8 * dilation + 1]
                y[target] += np.correlate(np.pad(both[source], 4 * dilation), spread)
            expected += [(y / 6 + 0.5).clip(0, 1).mean(1), np.sqrt(y.clip(0).mean(1) / 60 + 1e-4)]
        np.testing.assert_allclose(found.ravel(), np.ravel(expected), atol=1e-5)


def distorted(signals, **keys):
    field = signal_field(signals.shape[1:], True)
    x = field.distorted(ops.samples("inputs", field.shape, signals.dtype), Distortions(**keys), None)
    return Executor(Layout({}), {"x": x}, 1).run({"inputs": signals}, np.zeros(64, int), np.arange(64))["x"][:, :, 0]


def test_distortions_act_on_the_signal_and_not_on_its_padding():
    ramp = padded([np.tile(np.arange(20.0), (2, 1))], 200)
    scaled = distorted(ramp, scale=0.25)
    lengths = (~np.isnan(scaled[:, 0])).sum(1)
    assert 15 <= lengths.min() <= 17 and 22 <= lengths.max() <= 25 and np.abs(scaled[:, :, 0]).max() < 1e-3
    assert not np.isnan(distorted(ramp, shift=50)[:, :, 0]).any()
    masked = distorted(ramp, masking=0.5)
    assert np.isnan(masked[..., 20:]).all() and 3 < (masked[:, 0, :20] == 9.5).sum(1).mean() < 6
    np.testing.assert_allclose(distorted(ramp, contrast=0.5)[..., :20].mean(2), 9.5, 1e-5)


def after_distort(signals, *layers, **keys):
    model = model_of([{"distort": keys}, *layers], signals.shape[1:])
    return run(model, signals.repeat(64, 0), training=True)


@pytest.mark.parametrize(
    "keys",
    [{"shift": 8}, {"shift": 50}, {"scale": 0.3}, {"elastic": 3, "share": 0.5}, {"contrast": 0.5, "masking": 0.5}],
)
def test_the_distort_layer_mixes_no_padding_into_a_signal(keys):
    means = after_distort(padded([np.full((2, 20), 3.0)], 60), "global_average_pool", **keys)
    np.testing.assert_allclose(means, 3, 1e-3)


def test_the_distort_layer_moves_the_end_of_a_signal():
    ramp = padded([np.arange(1.0, 21)[None]], 60)
    moved = after_distort(ramp, shift=8)[:, 0, 0]
    lengths = (moved > 0).sum(1)
    assert lengths.min() < 15 and lengths.max() > 25 and moved.max(1).min() > 18.9
    with pytest.raises(InputError, match="cannot be reversed"):
        after_distort(ramp, flip=True)


HEADER = "# a comment\n@problemName x\n@classLabel true Up down\n@DATA\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a_TRAIN.ts", HEADER + "1,2,3:5,6,7:up\n\n4,3:1,?:down\n"),
        ("a_TRAIN.ts", "\ufeff" + HEADER.replace("\n", "\r\n") + "1,?,3:5,6,7:Up\r\n4,3,NaN:1,1,NaN: down"),
        ("a_TRAIN.ts", HEADER + "(2020-01-01 00:00,1),(1,2),(2,3):(0,5),(1,6),(2,7):Up\n(0,4),(1,3):(0,1):down"),
    ],
)
def test_ts_files(name, text):
    dataset = load(write(text, f"d/{name}").parent)
    assert labels_of(dataset, "train") == ["Up", "down"] and dataset.fields.input.any_length
    expected = [[[1, 2, 3], [5, 6, 7]], [[4, 3, NAN], [1, 1, NAN]]]
    np.testing.assert_array_equal(dataset.splits["train"].inputs[:, :, 0], expected)


@pytest.mark.parametrize(
    ("line", "words"),
    [("1,x:2,3:up", "line 6: could not convert"), ("1,2:up", "line 6 has 1 channels"), ("1,2:3,4", "a listed class")],
)
def test_a_damaged_ts_file_is_refused_with_its_line(line, words):
    with pytest.raises(InputError, match=words):
        load(write(HEADER + "1,2:3,4:up\n" + line, "a.ts"))


@pytest.mark.parametrize(("suffix", "mark", "label"), [(".tsv", "\t", "{}"), (".txt", "  ", "{:.7e}"), ("", ",", "{}")])
def test_ucr_files(suffix, mark, label):
    signals = np.random.default_rng(0).normal(size=(4, 15)).round(3)
    signals[1, 13:] = NAN
    for split in ("TRAIN", "TEST"):
        lines = (mark.join([label.format(row % 2 * 2 - 1), *map(str, x)]) for row, x in enumerate(signals))
        write("\n".join(lines), f"d/a_{split}{suffix}")
    dataset = load("d")
    assert sizes(dataset) == {"train": 4, "test": 4} and labels_of(dataset, "test") == ["-1", "1"] * 2
    np.testing.assert_allclose(dataset.splits["test"].inputs[:, 0, 0], signals, 1e-6)


def save_sheets(pattern, classes=("walk", "run"), count=8):
    random, names = np.random.default_rng(0), []
    for number in range(count):
        for period, label in zip((20, 7), classes, strict=True):
            steps = int(random.integers(60, 80))
            rows = (
                f"{t / 50},{x:.4f},{y:.4f}"
                for t, x, y in zip(range(steps), wave(period, steps, random), wave(9, steps, random), strict=True)
            )
            names.append((write("\n".join(["time,x,y", *rows]), pattern.format(label, number, len(names))), label))
    return names


@pytest.mark.parametrize("pattern", ["d/{0}/{1}.csv", "d/{0}_{1}.csv", "d/{0}{1}.csv", "d/all/r{2}.csv"])
def test_the_classes_of_csv_recordings_are_in_folders_names_or_a_list(pattern):
    files = save_sheets(pattern, count=3)
    if "all" in pattern:
        write("\n".join(["recording;activity", *(f"{file.stem};{label}" for file, label in files)]), "d/labels.csv")
    dataset = load("d")
    assert dict(zip(dataset.splits["all"].files, labels_of(dataset), strict=True)) == {
        str(file.resolve()): label for file, label in files
    }
    assert dataset.preparation.channel_names == ["x", "y"]


def test_a_recording_is_read_by_its_headings_and_its_times():
    for number, text in enumerate(
        ["Time,x,y\n0,1,2\n1,3,4\n2,5,6.5", "Y;Timestamp (UTC);X\n6,5;2;5\n\n;1;3\n2;0;1"] * 2
    ):
        write(text, f"d/{'ab'[number // 2]}/{number}.csv")
    write("time,x\n0,1", "d/a/0-lacks.csv")
    dataset = load("d")
    np.testing.assert_array_equal(dataset.splits["all"].inputs[:2, :, 0], [[[1, 3, 5], [2, y, 6.5]] for y in (4, 4.25)])
    assert len(dataset.skipped) == 1 and "no column 'y'" in dataset.skipped[0]


def test_a_wrapping_counter_keeps_the_order_and_a_steady_column_is_no_channel():
    for number in range(4):
        write(
            "sample,x,activity\n" + "".join(f"{n % 3},{n},{number % 2}\n" for n in range(7)),
            f"d/{'ab'[number % 2]}/{number}.csv",
        )
    np.testing.assert_array_equal(load("d").splits["all"].inputs[0], [[np.arange(7)]])
    with pytest.raises(InputError, match="no column 'activty'"):
        load("d", ignore="activty")


def test_a_list_overrules_folders_and_shares_its_keys_with_the_recordings():
    files = save_sheets("d/fold{1}/r{2}.csv", count=3)
    write(
        "\n".join(["file,subject,speed,kind", *(f"{x.name},s{x.parent.name},1.5,{c}" for x, c in files)]),
        "d/meta/all.csv",
    )
    dataset = load("d", group="subject", ignore=["speed", "y"])
    assert dataset.fields.classes == ["run", "walk"] and dataset.preparation.channel_names == ["x"]
    assert len(set(dataset.splits["all"].origins)) == 3


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_arrays_may_be_padded_with_nan_and_a_sample_is_known_under_any_padding(order):
    signals = [np.random.default_rng(steps).normal(size=(3, steps)) for steps in (9, 4, 2)]
    for steps in (9, 12):
        np.savez(
            f"{steps}.npz",
            x=padded(signals[steps > 9 :], steps)[:, :, 0].transpose(order),
            y=["a", "b", "a"][steps > 9 :],
        )
    first, second = (load(name).splits["all"] for name in ("9.npz", "12.npz"))
    np.testing.assert_array_equal(first.inputs, padded(signals, 9))
    np.testing.assert_array_equal(first.marks[1:], second.marks)


def test_from_recordings_to_answers_events_and_onnx():
    save_sheets("d/{0}/{1}.csv")
    assert ebl("new", "--data", "d").records[0]["template"] == "signals"
    assert ebl("train", "net.yaml", "layers.0.random_kernels.kernels=128").records[0]["validation_error"] == 0
    random = np.random.default_rng(1)
    long = np.array([np.r_[wave(7, 3000, random), wave(20, 2500, random)], wave(9, 5500, random)])
    for name, signal in (("short.csv", long[:, :50]), ("longer.csv", long[:, -300:]), ("long.csv", long)):
        np.savetxt(name, signal.T[:, ::-1], "%.4f", ",", header="y,x", comments="")
    short, longer = ebl("predict", "runs/net", "short.csv", "longer.csv").records
    assert (short["label"], longer["label"]) == ("run", "walk")

    first, second = ebl("detect", "long.csv", "--model", "runs/net").records
    assert (first["label"], first["start"], second["label"], second["end"]) == ("run", 0, "walk", 5500)
    assert first["end"] == second["start"] == pytest.approx(3000, abs=30)

    model = eblcli.load("runs/net")
    signal = padded([long[:, :50].round(4)], model.input_shape[2])
    ebl("export", "runs/net", "--out", "net.onnx")
    (energies,) = onnxruntime.InferenceSession("net.onnx").run(None, {"input": signal})
    assert energies.min() == pytest.approx(short["energy"], abs=1e-3)
    np.testing.assert_allclose(model.predict(signal[:, :, 0]).class_energies, energies, atol=1e-3)

    assert model.predict([long[:, :50], long[:, -70:]]).labels == ["run", "walk"]

    save_sheets("new/{0}/{1}.csv", count=9)
    np.savetxt("new/run/long.csv", long[:, :200].T, "%.4f", ",", header="x,y", comments="")
    (score,) = ebl("eval", "runs/net", "--data", "new").records
    assert (score["samples"], score["left_out"], score["error"]) == (3, 16, 0)
    ebl("dataset", "build", "d", "--out", "built")
    assert ebl("eval", "runs/net", "--data", "built", "--split", "train").records[0]["error"] == 0
    ebl("show", "runs/net", "--out", "report.html")


def test_a_convolutional_net_learns_padded_signals_with_distortions():
    keys = ["train.epochs=25", "data.generate={waves: {train: 400}}", "train.distortions={scale: 0.05, masking: 0.1}"]
    ebl("train", "signals-convolutional", *keys, "--out", "run")
    assert ebl("eval", "run").records[0]["error"] < 0.25
