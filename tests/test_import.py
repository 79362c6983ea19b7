"""`ebl import`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ebl, mat_bytes, shared, write

from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.exchange.conf import Conf
from eblcli.exchange.eblearn import convert
from eblcli.inference.answers import Predictor
from eblcli.model import file

CONF = """
arch = ${arch_${net}}   # a forward reference
net = large
net = small
arch_small = convl0,,subs1, linear2
conv_size = 3x3
convl0_kernel = ${conv_size} ;; a comment
convl0_table = ${HOME}/old/place/table.mat
subs1_stride = "2x2"
linear2_out = noutputs
weights = ${root2}weights.mat
classes = classes.mat
data_coeff = 0.01
unused = `touch ran`
"""


@pytest.mark.parametrize("case", ["win", "big"])
def test_the_face_detector_module_by_module(case):
    reference = np.load(shared("eblearn/face/reference.npz"))
    ebl("import", shared("eblearn/face/best.conf"), "--out", "old")
    model = file.load(Path("old")).model
    grey = (reference[f"{case}_rgb"] @ [0.299, 0.587, 0.114] / 255).astype(np.float32)[None]
    states = model.build(ops.samples("inputs", grey.shape, grey.dtype)).states("layers")[2:]
    keys = [f"{case}_input", *sorted(key for key in reference if key.startswith(case) and key[4].isdigit())]
    executor = Executor(model.layout, dict(zip(keys, states, strict=True)), 1)
    for key, (values,) in executor.run({"weights": model.weights, "inputs": grey}, np.arange(1)).items():
        np.testing.assert_allclose(values, reference[key], rtol=0, atol=1e-4 * np.ptp(reference[key]), err_msg=key)
    best = ebl("detect", shared("eblearn/face/astronaut.png"), "--model", "old").records[0]
    assert best["box"] == pytest.approx([85.5, 29.3, 56.4, 56.4], abs=5)


@pytest.fixture
def weights():
    values = np.random.default_rng(0).normal(0, 0.3, 18 + 2 + 2 + 4).astype(np.float32)
    Path("weights.mat").write_bytes(mat_bytes(values))
    Path("table.mat").write_bytes(mat_bytes(np.array([[0, 1], [0, 0]])))
    Path("classes.mat").write_bytes(mat_bytes(np.frombuffer(b"bg\0\0car\0", np.uint8).reshape(2, 4)))
    return values


def test_a_windows_path_finds_the_file_beside_the_conf(weights):
    assert Conf(write(r"table = C:\eblearn\table.mat", "a.conf")).file("table") == Path("table.mat")


def test_a_small_net_by_hand(weights):
    _, model = convert(Conf(write(CONF, "a.conf")))
    picture = np.asarray(Image.effect_noise((4, 4), 60))
    kernels, bias, gains, matrix = np.split(weights, [18, 20, 22])
    windows = np.lib.stride_tricks.sliding_window_view(0.01 * picture, (3, 3))
    maps = np.tanh(np.einsum("ijuv,kuv->kij", windows, kernels.reshape(2, 3, 3)[::-1]) + bias[:, None, None])
    output = matrix.reshape(2, 2) @ (maps.sum((1, 2)) * gains)
    expected = np.square(output - [[1, -1], [-1, 1]]).sum(1) / 2
    np.testing.assert_allclose(Predictor(model, 1).all_of("scores", picture[None].copy())[0], expected, rtol=1e-4)
    assert model.fields.classes == ["bg", "car"] and not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("arch_small = convl0,lua1,branch2", "cannot be converted: lua1, branch2"),
        ("arch_small = resizepp0\nresizepp0_pp = rgb_to_ypuv0", "cannot be converted: rgb_to_ypuv0"),
        ("manual_load = 1\nweights =", "a file for each module"),
        ("conv_size = `touch ran`", "never runs"),
        ("linear2_out = 2\narch_small = convl0,subs1,linear2,addc3", "has 26 numbers, but the modules need 28"),
        ("conv_size = ${a0}\n" + "".join(f"a{k} = ${{a{k + 1}}}${{a{k + 1}}}x\n" for k in range(40)), "expands beyond"),
    ],
)
def test_what_cannot_be_converted_is_named(weights, line, message):
    with pytest.raises(InputError, match=message):
        convert(Conf(write(CONF + line, "a.conf")))
    assert not Path("ran").exists()
