"""The scan against window-by-window evaluation, and the geometry round it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import described, described_as
from test_layers import convolving_by

from eblcli.data.fields import ClassField
from eblcli.engine import ops
from eblcli.inference.answers import Predictor
from eblcli.learning.recipes.recipe import Recipe, read_recipe, shipped_nets
from eblcli.modules.base import Layer
from eblcli.modules.registry import LAYERS
from eblcli.tasks.detect.boxes import Found, suppress
from eblcli.tasks.detect.detector import Search
from eblcli.tasks.detect.pyramid import Pyramid
from eblcli.tasks.detect.sliding import detector as detector_module
from eblcli.tasks.detect.sliding.detector import SlidingDetector
from eblcli.tasks.detect.sliding.levels import plan_levels
from eblcli.tasks.detect.sliding.scanner import Scanner


def model_of(layers, shape, energy="euclidean", normalize="none"):
    recipe = Recipe.model_validate({"input": {"normalize": normalize}, "layers": [*layers, "full"], "energy": energy})
    return recipe.model(described(shape, 2 if energy == "two_class" else 3))


@st.composite
def plain_nets(draw):
    def pair(low, high):
        return [draw(st.integers(low, high)) for _ in range(2)]

    pooling = draw(st.sampled_from(["max_pool", "average_pool", "subsampling", "l2_pool"]))
    layers = [{"convolution": {"kernel": pair(1, 4), "stride": pair(1, 2), "maps": 3}}, "tanh"]
    layers += [{pooling: {"size": pair(1, 3), "stride": pair(1, 3)}}, "dropout"]
    layers += draw(
        st.sampled_from([[], [{"full": 5}, "abs", "gain"], [{"convolution": {"kernel": 2, "rtbl": [3, 4, 2]}}]])
    )
    return layers, (draw(st.integers(1, 2)), *pair(14, 19)), draw(st.sampled_from(["euclidean", "rbf", "two_class"]))


@given(plain_nets(), st.integers(1, 3), st.integers(0, 2))
def test_a_scan_gives_the_energy_of_every_window(net, threads, overhang):
    model, (maps, rows, columns), random = model_of(*net), net[1], np.random.default_rng(0)
    pictures = [random.integers(0, 256, (maps, *size), np.uint8) for size in ((45, 70), (19, 19), (90, 21))]
    scanner = Scanner(model, threads, strip_pixels=20)
    down, across = scanner.stride
    for picture, energies in zip(pictures, scanner.energies(pictures, (overhang, overhang)), strict=True):
        padded = np.pad(picture, [(0, 0), (overhang * down,) * 2, (overhang * across,) * 2], "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, (maps, rows, columns))[0, ::down, ::across]
        samples = windows.reshape(-1, maps, rows, columns).copy()
        expected = Predictor(model, 1).all_of("scores", samples)
        np.testing.assert_allclose(energies, expected.T.reshape(-1, *windows.shape[:2]), rtol=1e-4, atol=1e-5)


@given(plain_nets(), st.integers(1, 30))
@settings(max_examples=settings().max_examples // 4)
def test_a_scan_has_the_same_bits_on_any_threads(net, choice):
    """Also by Winograd's method, which mixes the rounding errors of neighbouring rows."""
    pictures = [np.random.default_rng(0).random((net[1][0], rows, 40), np.float32) for rows in (400, 75)]
    with convolving_by(choice):
        one, three = (Scanner(model_of(*net), threads, 20).energies(pictures) for threads in (1, 3))
    for ours, theirs in zip(one, three, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_windows_are_judged_alone(model):
    """Returns the detector, once every margin of its scan is known to be that of the window cut out."""
    detector, (maps, rows, columns) = SlidingDetector(model, 1), model.net.input.net_shape
    image = np.random.default_rng(1).random((maps, 31, 43), np.float32) * np.linspace(0, 1, 43, dtype=np.float32)
    (band,) = detector.scan(Pyramid(image), detector.levels((43, 31), Search(rows, rows)))
    padded, (down, across) = np.pad(image, [(0, 0), (20, 20), (20, 20)], "edge"), detector.scanner.stride
    left, top = (20 + round(place) for place in band.origin)
    corners = [(top + i * down, left + j * across) for i, j in np.ndindex(band.margins.shape)]
    windows = np.array([padded[:, y : y + rows, x : x + columns] for y, x in corners])
    assert len(windows) > 20 and np.ptp(band.margins) > 1e-3
    np.testing.assert_allclose(band.margins.ravel(), detector.judge(windows)[1], rtol=1e-3, atol=1e-4)
    return detector


@pytest.mark.parametrize(
    "layer",
    [
        {"convolution": {"kernel": 3, "padding": 1, "maps": 2}},
        {"convolution": {"kernel": 3, "dilation": 2, "maps": 2}},
        {"squeeze_excite": 3},
        {"max_pool": {"padding": 1}},
        {"subsampling": {"size": 5, "append_zeros": True}},
        {"zero_pad": 1},
        *("subtractive_norm", "contrast_norm", "global_norm", "group_norm", "spatial_softmax", "coordinates"),
    ],
    ids=str,
)
def test_a_net_that_sees_its_window_as_a_whole_is_run_on_each(layer):
    assert_windows_are_judged_alone(model_of([{"convolution": {"kernel": 3, "maps": 2}}, layer], (1, 14, 14)))


@pytest.mark.parametrize("normalize", ["global", "local"])
def test_each_window_is_normalised_by_itself(normalize):
    assert_windows_are_judged_alone(model_of([], (1, 14, 14), normalize=normalize))


OWN_LAYERS = {
    "pointwise": lambda scope, x: ops.multiply(x, ops.sigmoid(x)),
    "across_maps": lambda scope, x: ops.subtract(ops.tanh(x), ops.repeat(ops.mean_over(x, 0), x.shape)),
    "centred": lambda scope, x: ops.subtract(x, ops.repeat(ops.mean_over(x, 1, 2), x.shape)),
    "pooled": lambda scope, x: ops.sum_pool(x, (3, 3), (2, 2)),
    "flipped": lambda scope, x: ops.remap(x, np.arange(x.shape[1]), np.arange(x.shape[2])[::-1].copy()),
    "by_width": lambda scope, x: ops.affine(x, 10 / x.shape[2]),
    "sized": lambda scope, x: ops.scale_and_shift(x, None, scope.parameter(f"b{x.shape[2]}", x.shape[:1], 1)),
}


@pytest.mark.parametrize("kind", OWN_LAYERS)
def test_a_users_layer_is_scanned_only_if_that_is_exact(kind, monkeypatch):
    class Own(Layer):
        name = "own"

        def build(self, scope, x):
            return OWN_LAYERS[kind](scope, x)

    monkeypatch.setitem(LAYERS, "own", Own)
    detector = assert_windows_are_judged_alone(model_of([{"convolution": {"kernel": 3, "maps": 2}}, "own"], (1, 9, 9)))
    assert isinstance(detector.scanner, Scanner) == (kind in ("pointwise", "across_maps"))


@pytest.mark.parametrize("name", ["faces", "faces-screen", "cars", "blood-cells", "detector"])
def test_the_shipped_detectors_share_the_work_of_windows(name):
    label = ClassField(classes=["no", "yes"], background="no")
    recipe = read_recipe(shipped_nets()[name])
    model = recipe.model(described_as(recipe.input.shape or (1, 32, 32), label))
    assert isinstance(SlidingDetector(model, 1).scanner, Scanner)


@pytest.mark.parametrize(
    "layer", ["gelu", "hard_swish", "layer_norm", {"convolution": {"kernel": 3, "groups": "depthwise"}}], ids=str
)
def test_layers_that_keep_to_their_windows_share_the_work(layer):
    detector = assert_windows_are_judged_alone(model_of([{"convolution": {"kernel": 3, "maps": 4}}, layer], (1, 9, 9)))
    assert isinstance(detector.scanner, Scanner)


OPTIONS = {"convolution": {"kernel": 3, "stride": 2, "maps": 2}, "full": 3}


@pytest.mark.parametrize("name", ["group_norm", *(name for name, kind in LAYERS.items() if kind.can_scan)])
def test_strips_and_bands_change_nothing(name, monkeypatch):
    layers = [{"convolution": {"kernel": 3, "maps": 4}}, "max_pool", {name: OPTIONS.get(name, {})}]
    model = model_of(layers, (1, 14, 14))
    image = np.random.default_rng(0).random((1, 120, 70), np.float32)

    def margins(strip_pixels, threads):
        detector = SlidingDetector(model, threads)
        if LAYERS[name].can_scan:
            detector.scanner = Scanner(model, threads, strip_pixels=strip_pixels)
        levels = detector.levels((70, 120), Search(14, 14))
        bands = list(detector.scan(Pyramid(image), levels))
        tops = np.concatenate([b.origin[1] + np.arange(len(b.margins)) * detector.scanner.stride[0] for b in bands])
        return len(bands), tops, np.concatenate([band.margins for band in bands])

    _, tops, whole = margins(200, 1)
    monkeypatch.setattr(detector_module, "PIXELS_AT_ONCE", 1500)
    count, other_tops, pieces = margins(1, 3)
    assert count > 3 and np.ptp(whole) > 0.01
    np.testing.assert_allclose(other_tops, tops, atol=1e-9)
    np.testing.assert_allclose(pieces, whole, atol=1e-4)


@pytest.mark.parametrize("region", [(10, 5, 30, 24), (7.3, 9.1, 37.5, 30), (20.5, 20.5, 8, 6.4)])
def test_regions_are_scaled_as_pillow_scales_them(region):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 70, 3), np.uint8))
    (ours,) = Pyramid(np.asarray(image).transpose(2, 0, 1)).cut(np.array([region], float), (16, 20))
    expected = image.resize((20, 16), Image.Resampling.BILINEAR, (*region[:2], *np.add(region[:2], region[2:])))
    np.testing.assert_allclose(ours.transpose(1, 2, 0), np.asarray(expected), atol=1)


@given(st.floats(10, 100), st.floats(1, 200), st.integers(1, 30), st.floats(1.2, 2))
def test_levels_leave_no_gaps(smallest, span, count, widest):
    levels = plan_levels(smallest, smallest * span, count, widest)
    assert len(levels.heights) == count and levels.ratio <= widest * 1.0001
    np.testing.assert_allclose(np.diff(np.log(levels.heights)), np.log(levels.ratio), atol=1e-9)
    for height in np.geomspace(levels.smallest, smallest * span, 50):
        assert np.abs(np.log(np.array(levels.heights) / height)).min() <= np.log(widest) / 2 + 1e-6
    assert (levels.smallest <= smallest * 1.0001) == (count >= levels.needed) or levels.smallest < smallest * 1.001


def test_suppression_votes_within_a_class():
    boxes = np.array([[0, 0, 10, 10], [2, 0, 10, 10], [3, 3, 3, 3], [0, 0, 10, 10], [30, 0, 10, 10]], float)
    kept = suppress(Found(boxes, np.array([0, 0, 0, 1, 0]), np.array([5.0, 5, 4, 3, 2])), 0.3)
    assert kept.boxes.tolist() == [[1, 0, 10, 10], [0, 0, 10, 10], [30, 0, 10, 10]]
    assert kept.labels.tolist() == [0, 1, 0]
