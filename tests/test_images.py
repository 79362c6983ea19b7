"""The image loader, and distortions."""

import numpy as np
import png
import pytest
from PIL import Image
from scipy import ndimage
from support import load, save_image, shared

from eblcli.data.distortions import Distortions
from eblcli.data.pictures.images import Loader, UnreadableImage, recolor
from eblcli.data.storage import as_floats
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout


def test_pngsuite_against_another_decoder():
    files = sorted(shared("data/pngsuite").glob("*.png"))
    for file in (file for file in files if file.name[0] != "x"):
        reader = png.Reader(bytes=file.read_bytes())
        reader.preamble()
        reader.sbit = None
        width, height, rows, info = reader.asDirect()
        expected = np.array([list(row) for row in rows]).reshape(height, width, -1) / (2 ** info["bitdepth"] - 1)
        if info["alpha"]:
            expected = expected[..., :-1] * expected[..., -1:] + 1 - expected[..., -1:]
        error = np.abs(as_floats(Loader("rgb").load(file)).transpose(1, 2, 0) - expected).max()
        assert error < (1e-6 if info["bitdepth"] == 16 else 0.009), file.name
    skipped = load(files[0].parent).skipped
    assert len(skipped) in (13, 14)
    assert all("/x" in reason for reason in skipped)


@pytest.mark.parametrize("name", ["Landscape", "Portrait"])
def test_real_photographs_come_upright(name):
    views = [
        as_floats(Loader("grey", (30, 30)).load(shared(f"data/exif-orientation/{name}_{k}.jpg"))) for k in range(9)
    ]
    assert max(np.abs(view - views[1]).mean() for view in views) < 0.01


def test_orientation_depth_alpha_palette_and_cmyk():
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image("turned.jpg", np.repeat([0, 255], 16), (32, 16), exif=exif)
    assert Loader("grey").load("turned.jpg")[0, [4, 28], 8].tolist() == [0, 255]

    Image.fromarray(np.array([[0, 1365, 4095]], np.uint16)).save("deep.png")
    np.testing.assert_allclose(as_floats(Loader("grey").load("deep.png")).ravel(), [0, 1 / 3, 1], 1e-6)
    np.testing.assert_allclose(Loader("rgb", white=8190).load("deep.png")[2].ravel(), [0, 1 / 6, 1 / 2], 1e-5)

    save_image("clear.png", [255, 0, 0, 0], mode="RGBA")
    assert [Loader("rgb", backdrop=k).load("clear.png")[:, 0, 0].tolist() for k in (0, 1)] == [[0] * 3, [255] * 3]
    red = Image.new("RGB", (4, 4), "red")
    red.convert("P").save("palette.gif")
    red.convert("CMYK").save("ink.jpg")
    for file in ("palette.gif", "ink.jpg"):
        np.testing.assert_allclose(Loader("rgb").load(file)[:, 0, 0], [255, 0, 0], atol=2)


def test_fits():
    save_image("wide.png", np.repeat([50, 200, 50], 8), (24, 8))
    assert Loader("grey", (8, 8), "crop").load("wide.png").min() == 200
    assert Loader("grey", (6, 6), "resize").load("wide.png")[0, :, 0].tolist() == [50] * 6
    assert (Loader("grey", (6, 6), "pad").load("wide.png")[0, :, 0] > 0).tolist() == [0, 0, 1, 1, 0, 0]
    assert np.count_nonzero(Loader("grey", (30, 30), "pad").load("wide.png")) == 24 * 8


@pytest.mark.parametrize("color", ["grey", "yuv"])
def test_arrays_change_color_as_files_do(color):
    file = save_image("a.png", mode="RGB")
    np.testing.assert_allclose(recolor(Loader("rgb").load(file), "rgb", color), Loader(color).load(file), atol=1)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("share", [0, 0.05, 0.7])
def test_truncated_files_are_named(suffix, share):
    file = save_image(f"a.{suffix}", size=(64, 64))
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(UnreadableImage, match=file.name):
        Loader("grey", (8, 8)).load(file)


def distorted(picture, count=200, **amounts):
    x = Distortions(**amounts).apply(ops.samples("inputs", picture.shape, np.dtype(np.float32)))
    arrays = {"inputs": picture.astype(np.float32)[None].copy()}
    return Executor(Layout({}), {"x": x}, 2).run(arrays, np.zeros(count, int), np.arange(count))["x"]


RAMPS = np.indices((21, 25)).astype(float)  # distorting these shows where each pixel was read from


def test_warping_is_bilinear_with_repeated_edges():
    picture = np.random.default_rng(0).random((1, 21, 25))
    amounts = {"shift": 4, "scale": 0.3, "rotation": 40, "shear": 10, "flip": True, "elastic": 2}
    for *places, result in distorted(np.r_[RAMPS, picture], 20, **amounts):
        np.testing.assert_allclose(
            result, ndimage.map_coordinates(picture[0], places, order=1, mode="nearest"), atol=1e-4
        )


def test_each_distortion_has_its_stated_reach():
    def slopes(**amounts):
        places = distorted(RAMPS, **amounts)
        return places[:, :, 11, 12] - places[:, :, 10, 12], places[:, :, 10, 13] - places[:, :, 10, 12]

    def reaches(values, most):
        return 0.9 * most < values.max() <= most * 1.001 and 0.9 * most < -values.min() <= most * 1.001

    assert reaches(distorted(RAMPS, shift=3)[:, :, 10, 12] - [10, 12], 3)
    assert reaches(distorted(RAMPS, elastic=2, elastic_grid=12)[:, :, 10, 12] - [10, 12], 2)
    assert reaches(np.degrees(np.arctan2(*slopes(rotation=20)[1].T)), 20)
    assert reaches(np.degrees(np.arctan(slopes(shear=15)[0][:, 1])), 15)
    assert reaches(np.log(slopes(scale=0.2)[0][:, 0]), np.log(1.2))
    down, across = slopes(flip=True)
    assert set(down[:, 0]) == {1} and set(across[:, 1]) == {-1, 1} and abs(across[:, 1].mean()) < 0.2
    assert reaches((distorted(RAMPS, brightness=0.3) - RAMPS)[:, 0, 0, 0], 0.3)
    assert reaches(np.log(distorted(RAMPS, contrast=0.5).std((2, 3)) / RAMPS.std((1, 2))), np.log(1.5))
    assert (distorted(RAMPS, noise=0.1) - RAMPS).std() == pytest.approx(0.1, rel=0.02)


def test_blur_mixes_in_a_gaussian():
    picture = np.random.default_rng(0).random((1, 9, 11))
    change = ndimage.gaussian_filter(picture, (0, 1, 1), mode="nearest", truncate=2) - picture
    changes = distorted(picture, blur=1) - picture
    shares = (changes * change).sum((1, 2, 3)) / np.square(change).sum()
    np.testing.assert_allclose(changes, shares[:, None, None, None] * change, atol=1e-5)
    assert 0 <= shares.min() < 0.1 and 0.9 < shares.max() <= 1
