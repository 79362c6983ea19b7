"""The commands, as a user runs them."""

import csv
import io
import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from support import COMMAND, TINY, ebl, trainer_for, write

from eblcli.cli.main import main
from eblcli.cli.options import as_typed
from eblcli.errors import InputError
from eblcli.model import file

CLASSES = np.array(["=dark", "[bold]light"])
NET = "data: {path: data.npz}\nlayers: [full]\nloss: {nll: {beta: 2}}\ntrain: {epochs: 8, learning_rate: 0.02}"


@pytest.fixture
def pictures():
    """A model in `run` that tells dark pictures from light, and one picture of each."""
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    x = (random.integers(0, 100, (200, 6, 6)) + 150 * labels[:, None, None]).astype(np.uint8)
    np.savez("data.npz", x_train=x[:150], y_train=CLASSES[labels[:150]], x_test=x[150:], y_test=CLASSES[labels[150:]])
    list(trainer_for(NET).epochs())
    Path("pictures").mkdir()
    Image.fromarray(x[150]).save("pictures/a.png")
    Image.fromarray(x[151]).convert("RGB").resize((40, 30)).save("pictures/b.JPG")
    return x


def on_a_terminal(*arguments):
    """In a fork, which is spared the imports."""
    ours, theirs = pytest.importorskip("pty").openpty()

    def run():
        sys.stdout = sys.stderr = os.fdopen(theirs, "w", encoding="utf-8")
        sys.argv, os.environ["TERM"] = ["ebl", *arguments], "xterm"
        main()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):  # which is how Linux ends its output
        while piece := screen.read(4096):
            shown += piece
    process.join()
    assert process.exitcode == 0, shown
    return shown.decode()


def test_train_numbers_its_runs_and_never_overwrites():
    first, second = ebl("train", write(TINY)), ebl("train", "runs/net/net.yaml")
    assert [line["epoch"] for line in first.records] == [1, 2]
    assert {"loss", "samples_per_second", "validation_error"} <= first.records[0].keys()
    assert (first.records[0]["run"], second.records[0]["run"]) == ("runs/net", "runs/net-2")
    assert sorted(path.name for path in Path("runs/net").glob("[!.]*")) == [
        "best.safetensors",
        "last.safetensors",
        "metrics.jsonl",
        "net.yaml",
    ]
    assert Path("runs/net/best.safetensors").read_bytes() == Path("runs/net-2/best.safetensors").read_bytes()
    assert "\x1b" not in first.stderr
    assert "already holds a run" in ebl("train", "net.yaml", "--out", "runs/net", status=2).stderr
    assert "Not a directory" in ebl("train", "net.yaml", "--out", "net.yaml/run", status=2).stderr
    (more,) = ebl("train", "net.yaml", "train.epochs=3", "--resume").records
    assert (more["epoch"], more["run"]) == (3, "runs/net-2")


def test_from_takes_weights_and_their_random_tables():
    net = TINY.replace("  - dropout: 0.1", "  - convolution: {kernel: 2, rtbl: [4, 9, 2]}")
    list(trainer_for(net).epochs())
    result = ebl("train", "net.yaml", "train.learning_rate=0", "--seed", 5, "--from", "run", "--out", "next")
    assert result.records[0]["epoch"] == 1
    old, new = (file.load(Path(name)).model for name in ("run", "next"))
    np.testing.assert_array_equal(old.weights, new.weights)
    np.testing.assert_array_equal(old.store.fixed["layers.3.table"], new.store.fixed["layers.3.table"])


def test_eval_matches_classes_by_name(pictures):
    (own,) = ebl("eval", "run").records
    assert (own["samples"], own["error"], own["confusion"]) == (50, 0, [[25, 0], [0, 25]])
    assert ebl("eval", "run/last.safetensors", "--split", "val").records[0]["samples"] == 18
    np.savez("other.npz", x=pictures[150:154], y=CLASSES[[0, 0, 0, 0]])
    (other,) = ebl("eval", "run", "--data", "other.npz").records
    assert (other["error"], other["error_by_class"]) == (0.5, {"=dark": 0.5, "[bold]light": None})
    np.savez("other.npz", x=pictures[150:151], y=["cat"])
    assert "'cat', which the model does not know" in ebl("eval", "run", "--data", "other.npz", status=2).stderr


def test_predict_on_files_arrays_and_stdin(pictures):
    a, b = ebl("predict", "run", "pictures", "--top", 2).records
    assert (a["label"], b["label"], b["input"]) == (*CLASSES, "pictures/b.JPG")
    first, second = a["top"]
    assert first["probability"] == pytest.approx(1 / (1 + np.exp(2 * (first["energy"] - second["energy"]))))
    rows = ebl("predict", "run", "data.npz").records
    assert (len(rows), rows[0]["input"], rows[0]["energy"]) == (50, "data.npz[0]", a["energy"])
    assert ebl("predict", "run", "-", input=Path("pictures/a.png").read_bytes()).records[0]["energy"] == a["energy"]

    Path("empty.png").touch()
    result = ebl("predict", "run", "empty.png", "absent.png", "pictures", "--format", "csv", status=2)
    assert [row["label"] for row in csv.DictReader(io.StringIO(result.stdout))] == ["'=dark", "[bold]light"]
    assert "empty.png" in result.stderr and "absent.png" in result.stderr


def test_predict_answers_each_line_as_it_comes_and_stops_quietly(pictures):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", "run", "-"], bufsize=0, **pipes) as process:
        process.stdin.write(b"pictures/a.png\r\n")
        assert b"=dark" in process.stdout.readline()
        process.stdout.close()
        process.stdin.write(b"pictures/a.png\n")
        assert b"Error" not in process.stderr.read()


def test_a_pipe_gets_utf8_in_any_locale():
    np.savez("data.npz", x=np.eye(20, dtype=np.float32), y=["猫", "é"] * 10)
    list(trainer_for(NET).epochs())
    legacy = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    rows = csv.DictReader(io.StringIO(ebl("predict", "run", "data.npz", "--format", "csv", env=legacy).stdout))
    assert {row["label"] for row in rows} == {"猫", "é"}


def test_regression():
    ebl("train", "linear-regression", "train.epochs=3", "--out", "run")
    assert ebl("eval", "run").records[0]["mse"] == pytest.approx(0.01, rel=0.2)
    np.save("x.npy", np.eye(10))
    parameters = file.load(Path("run")).model.parameters
    outputs = [line["output"][0] for line in ebl("predict", "run", "x.npy").records]
    np.testing.assert_allclose(outputs, parameters["layers.0.weight"][0] + parameters["layers.0.bias"], atol=1e-6)


def test_a_terminal_gets_tables(pictures):
    assert "samples/s" in on_a_terminal("train", "net.yaml")
    for arguments in (["eval", "run"], ["predict", "run", "pictures"]):
        shown = on_a_terminal(*arguments)
        assert "[bold]light" in shown
        assert '{"' not in shown
    assert "multiply-adds" in on_a_terminal("check", "net.yaml")


def test_check_counts_like_eblearn():
    """The original's lenet7 has 90,757 weights, with a bias on each of its five outputs."""
    text = ebl("new", "lenet7") and Path("net.yaml").read_text()
    write("input:" + text.split("input:")[1].replace("- full\n", "- full: 5\n"))
    *layers, total = ebl("check", "net.yaml").records
    assert (layers[1]["shape"], layers[1]["multiply_adds"]) == ([8, 92, 92], 8 * 92 * 92 * 25)
    assert (total["parameters"], total["gradients_agree"]) == (90_757, True)
    assert "collapse" in ebl("check", write(TINY), "energy=rbf", "loss=energy").stderr


def test_new_fills_in_the_data_and_never_overwrites(pictures):
    assert "exists already" in ebl("new", "shapes", status=2).stderr
    assert Path("net.yaml").read_text() == NET
    ebl("new", "two-class", "--data", "data.npz", "--out", "mine.yaml")
    assert 'path: "data.npz"' in Path("mine.yaml").read_text()
    assert "Did you mean 'lenet5'" in ebl("new", "lenet-5", status=2).stderr


def test_damaged_and_newer_models_are_refused(pictures):
    path = Path("run/best.safetensors")
    whole, arrays = path.read_bytes(), safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "numpy") as opened:
        metadata = opened.metadata()
    cases = {
        whole[:-9]: "best.safetensors is damaged",
        whole.replace(b'format\\": 2', b'format\\": 7'): "format 7.*Upgrade",
        safetensors.numpy.save(arrays): "not an ebl model",
        safetensors.numpy.save(arrays | {"layers.0.bias": np.zeros(1, np.float32)}, metadata): "layers.0.bias has",
    }
    for content, message in cases.items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            file.load(Path("run"))


@pytest.mark.parametrize(("platform", "typed"), [("linux", r"'runs\a' 'b c'"), ("win32", r'runs\a "b c"')])
def test_advice_is_quoted_for_the_users_shell(platform, typed, monkeypatch):
    monkeypatch.setattr("sys.platform", platform)
    assert as_typed(r"runs\a", "b c") == typed


def test_force_replaces_only_a_run_or_a_sweep():
    net = write(TINY)
    ebl("train", net, "--out", "run")
    notes = write("mine", "run/notes.txt")
    assert "--force" in ebl("train", net, "--out", "run", status=2).stderr
    ebl("train", net, "data.path=absent", "--out", "run", "--force", status=2)
    assert len(Path("run/metrics.jsonl").read_bytes().splitlines()) == 2
    ebl("train", net, "train.epochs=1", "--out", "run", "--force")
    assert (len(Path("run/metrics.jsonl").read_bytes().splitlines()), notes.exists()) == (1, True)
    assert "overwrite net.yaml" in ebl("train", net, "--out", ".", "--force", status=2).stderr

    first = ebl("sweep", net, "train.learning_rate=0.01,0.02", "--out", "sweep").records
    second = ebl("sweep", net, "train.learning_rate=0,1e-9", "--out", "sweep", "--force").records
    assert second[0]["mean"] > first[0]["mean"]
