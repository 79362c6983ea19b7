"""The Python API, layers from other packages, the schema, and completion."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from PIL import Image
from support import TINY, ebl, save_image, write

import eblcli
from eblcli.learning.recipes.recipe import shipped_nets


def test_train_and_predict_on_arrays():
    x = np.random.default_rng(0).normal(size=(400, 3))
    y, seen = np.where(x[:, 0] * x[:, 1] > 0, "same", "mixed"), []
    model = eblcli.train(
        "table", x, y, settings={"train.epochs": 30, "loss": {"nll": {"beta": 2}}}, on_epoch=seen.append
    )
    prediction = model.predict(x)
    assert (len(seen), model.classes, model.input_shape) == (30, ["mixed", "same"], (3, 1, 1))
    assert np.mean(np.array(prediction.labels) == y) > 0.9
    np.testing.assert_allclose(prediction.class_probabilities.sum(1), 1)
    np.save("x.npy", x)
    assert [
        record["probability"] for record in ebl("predict", model.path, "x.npy").records
    ] == prediction.probability.tolist()
    assert model.predict(x[0], node="layers.0").output.shape == (1, 3 + 64)
    net = model.path.rename("[moved]") / "net.yaml"
    net.write_text(net.read_text().replace("epochs: 30", "epochs: 31"))
    eblcli.train("[moved]", resume=True, on_epoch=seen.append)
    with pytest.raises(eblcli.InputError):
        eblcli.train("table", x, y[:50])
    assert not list(Path("runs").iterdir())
    assert len(seen) == 31
    with pytest.raises(eblcli.InputError, match=r"shape \[2\], but the net takes"):
        model.predict(x[:, :2])


def test_detect_takes_arrays_and_files_alike():
    pixels = np.asarray(
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8)).resize((160, 120))
    )
    Image.fromarray(pixels).save("image.png")
    model = eblcli.load("faces")
    found = model.detect(pixels, threshold=1e-4)
    assert found and found == model.detect("image.png", threshold=1e-4) == model.detect(
        np.dstack([pixels] * 3), threshold=1e-4
    )
    assert [list(one.box) for one in found] == [
        record["box"] for record in ebl("detect", "image.png", "--threshold", 1e-4).records
    ]


PLUGIN = """
import eblcli

class Swish(eblcli.Layer):
    name = "swish"
    beta: float = 1

    def build(self, scope, x):
        gain = scope.parameter("weight", x.shape[:1], self.beta)
        return eblcli.ops.multiply(x, eblcli.ops.sigmoid(eblcli.ops.scale_and_shift(x, gain, None)))
"""


def test_an_installed_package_adds_a_layer(monkeypatch):
    write(PLUGIN, "package/swish.py")
    project = '[project]\nname = "swish"\nversion = "1"\n[project.entry-points."eblcli.layers"]\n'
    write(project + 'swish = "swish:Swish"\n[tool.hatch.build]\ninclude = ["swish.py"]\n', "package/pyproject.toml")
    (wheel,) = WheelBuilder(str(Path("package").resolve())).build(directory="dist", versions=["standard"])
    shutil.unpack_archive(wheel, "site", "zip")
    net = write(TINY.replace("- relu", "- swish: {beta: 2}"))
    with monkeypatch.context() as installed:
        installed.syspath_prepend(Path("site").resolve())
        installed.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=os.pathsep)  # where commands are no forks
        assert ebl("check", net).records[-1]["gradients_agree"]
        ebl("train", net, "--out", "run")
        assert ebl("eval", "run").records[0]["samples"] == 60
    assert "no layer 'swish'" in ebl("eval", "run", status=2).stderr


def test_the_schema_takes_every_shipped_net_and_no_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(ebl("schema").stdout))
    validator.check_schema(validator.schema)

    def as_editors_read(text):  # in YAML 1.2, 1e-3 is a number
        return yaml.safe_load(re.sub(r"\b(\d)e-(\d)", r"\1.0e-\2", text))

    for path in shipped_nets().values():
        validator.validate(as_editors_read(path.read_text(encoding="utf-8")))
    for old, new in [("kernel", "kernal"), ("relu", "rellu"), ("epochs: 2", "epochs: many")]:
        assert not validator.is_valid(as_editors_read(TINY.replace(old, new)))


def test_shell_completion(monkeypatch):
    def completed(line):
        asking = {"_EBL_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        for name, value in asking.items():
            monkeypatch.setenv(name, value)
        return ebl().stdout.split()

    assert completed("ebl sw") == ["plain,sweep"]
    assert "plain,lenet7" in completed("ebl train len")


def test_every_public_name_loads_and_is_offered_for_completion():
    assert all(getattr(eblcli, name) for name in eblcli.__all__)
    assert set(eblcli.__all__) <= set(dir(eblcli))


def test_settings_may_be_paths_and_numpy_values():
    np.savez("[old] data.npz", x=np.eye(40, dtype=np.float32), y=np.arange(40) % 2)
    settings = {"data.path": Path("[old] data.npz"), "train.epochs": np.int64(1), "input.shape": np.array([40, 1, 1])}
    assert eblcli.train("table", settings=settings).input_shape == (40, 1, 1)


def test_a_loss_that_can_collapse_is_logged(caplog):
    with pytest.raises(eblcli.EblError, match="Training collapsed"):
        eblcli.train(write(TINY), settings={"loss": "perceptron", "train.epochs": 1})
    assert "can collapse" in caplog.text


UNGUARDED = """
import threading
import eblcli

print("began", flush=True)
threading.Thread(target=threading.Event().wait, daemon=True).start()  # so that workers are not forked, as on Windows
print(eblcli.train("net.yaml", settings={"data.path": "d", "train.epochs": 1}, threads=2).classes)
"""


def test_a_script_needs_no_main_guard():
    for number in range(12):
        save_image(f"d/{'ab'[number % 2]}/{number}.png", size=(12, 12))
    write(TINY)
    result = subprocess.run(
        [sys.executable, write(UNGUARDED, "script.py")], capture_output=True, text=True, timeout=240
    )
    assert result.stdout.splitlines() == ["began", "['a', 'b']"], result.stderr
    assert "Traceback" not in result.stderr and "Warning" not in result.stderr
