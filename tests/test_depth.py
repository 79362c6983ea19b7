"""One picture gives one input, whatever file or array holds it, and arrays that are no pictures stay as they are."""

from pathlib import Path

import numpy as np
import png
import pytest
import tifffile
from PIL import Image
from support import ebl, load, save_image, write

import eblcli
from eblcli.data.arrays.conversion import samples_of, whole_picture
from eblcli.data.fitting import Input
from eblcli.data.pictures.images import Loader, UnreadableImage, probe
from eblcli.data.storage import as_floats

RANDOM = np.random.default_rng(0)
RGB = RANDOM.random((10, 14, 3))
LINEAR = "layers: [full]\nenergy: multi_class\nloss: nll\ntrain: {epochs: 1}\n"


def stored(picture, white, dtype):
    return (picture * white if np.dtype(dtype).kind == "f" else np.rint(picture * white)).astype(dtype)


def write_png(name, values, bits=16):
    height, width, channels = np.atleast_3d(values).shape
    writer = png.Writer(width, height, greyscale=channels < 3, alpha=channels in (2, 4), bitdepth=bits)
    with Path(name).open("wb") as file:
        writer.write(file, values.reshape(height, -1).tolist())


def write_netpbm(name, picture, maxval, is_plain=False):
    values = stored(picture, maxval, ">u2" if maxval > 255 else "u1")
    kind = (2 if is_plain else 5) + (picture.ndim == 3)
    body = " ".join(map(str, values.ravel())).encode() if is_plain else values.tobytes()
    Path(name).write_bytes(f"P{kind}\n# a comment\n{picture.shape[1]} {picture.shape[0]}\n{maxval}\n".encode() + body)


def write_tiff(name, values, **options):
    tifffile.imwrite(name, values, **{"photometric": "rgb" if values.ndim == 3 else "minisblack"} | options)


# For each way of saving: the number of its levels, whether the file states its white, and how it is written.
WRITERS = {
    "png 8": (255, True, lambda name, p: write_png(name, stored(p, 255, "u1"), 8)),
    "png 16": (65535, False, lambda name, p: write_png(name, stored(p, 65535, "u2"))),
    "png 12 in 16": (4095, False, lambda name, p: write_png(name, stored(p, 4095, "u2"))),
    "png sBIT": (4095, True, lambda name, p: write_png(name, stored(p, 4095, "u2"), 12)),
    "ppm 100": (100, True, lambda name, p: write_netpbm(name, p, 100)),
    "ppm 1000": (1000, True, lambda name, p: write_netpbm(name, p, 1000)),
    "ppm plain": (4095, True, lambda name, p: write_netpbm(name, p, 4095, is_plain=True)),
    "ppm 16": (65535, False, lambda name, p: write_netpbm(name, p, 65535)),
    "tiff 16": (65535, False, lambda name, p: write_tiff(name, stored(p, 65535, "u2"), compression="lzw")),
    "tiff 12": (4095, True, lambda name, p: write_tiff(name, stored(p, 4095, "u2"), bitspersample=12)),
    "tiff max": (
        1023,
        True,
        lambda name, p: write_tiff(name, stored(p, 1023, "u2"), extratags=[(281, "H", 1, 1023)]),
    ),
    "bigtiff": (4095, False, lambda name, p: write_tiff(name, stored(p, 4095, "u2"), bigtiff=True, byteorder=">")),
    "tiff uint32": (1e6, False, lambda name, p: write_tiff(name, stored(p, 2**32 - 1, "u4"))),
    "tiff int32": (255, False, lambda name, p: write_tiff(name, stored(p, 255, "i4"))),
    "tiff 0 to 1": (1e6, False, lambda name, p: write_tiff(name, stored(p, 1, "f8"), tile=(16, 16))),
    "tiff 0 to 255": (1e6, False, lambda name, p: write_tiff(name, stored(p, 255, "f4"))),
}


def loaded(file, color="rgb", **options):
    return np.moveaxis(as_floats(Loader(color, **options).load(file)), 0, 2).squeeze()


def inputs_of(dataset):
    return as_floats(dataset.splits["all"].inputs)


def trained_input(source, **input):
    """Returns the input of a model that is trained on the source."""
    return Input(**input).resolved(load(source, input=input).description)


@pytest.mark.parametrize("color", ["grey", "rgb"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_of_any_type_gives_its_picture_at_full_depth(kind, color):
    levels, is_stated, save = WRITERS[kind]
    for brightness in (1, 0.01) if is_stated else (1, 0.3):
        picture = brightness * (RGB if color == "rgb" else RGB[..., 0])
        save("picture", picture)
        np.testing.assert_allclose(loaded("picture", color), picture, atol=max(1 / levels, 0.003 * (levels < 255)))
        assert probe("picture") == (14, 10, color == "rgb")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_dark_picture_is_scaled_like_its_set_in_building_and_in_predicting(kind):
    levels, _, save = WRITERS[kind]
    pictures = np.stack([RGB * 0.03, RGB])
    Path("d").mkdir()
    for number, picture in enumerate(pictures):
        save(f"d/{number}.tif", picture)  # the content decides, and not the name
    expected = pictures.transpose(0, 3, 1, 2)
    np.testing.assert_allclose(inputs_of(load("d")), expected, atol=1 / levels)
    np.testing.assert_allclose(as_floats(trained_input("d").fit_image("d/0.tif")), expected[0], atol=1 / levels)


TYPES = [(255, "u1"), (255, "i8"), (4095, "u2"), (65535, "u2"), (2**32 - 1, "u4"), (1, "f4"), (255, "f8"), (4095, "f4")]


@pytest.mark.parametrize(("white", "dtype"), TYPES)
def test_a_model_trained_on_any_type_of_array_takes_every_other_type(white, dtype):
    pictures = np.stack([RGB * 0.03, RGB])
    np.save("x.npy", stored(pictures, white, dtype))
    expected, input = pictures.transpose(0, 3, 1, 2), trained_input("x.npy")
    np.testing.assert_allclose(inputs_of(load("x.npy")), expected, atol=0.002)
    dark = samples_of(stored(pictures[0], white, dtype), input, "")
    np.testing.assert_allclose(as_floats(dark), expected[:1], atol=0.002)
    for other in TYPES:
        if white == 255 or other[0] >= white or other[0] == 1 or other[1] == "u1":  # else it may be a dark picture
            array = stored(RGB, *other)
            write_tiff("other.tif", array.astype("i4") if other[1] == "i8" else array)
            for sample in samples_of(array, input, "")[0], whole_picture(array, input), input.fit_image("other.tif"):
                np.testing.assert_allclose(as_floats(sample), expected[1], atol=0.002, err_msg=str(other))


def test_the_commands_answer_floats_deep_files_and_bytes_alike():
    pixels = RANDOM.integers(0, 256, (20, 12, 12)) * np.resize([0.05, 1], 20)[:, None, None] // 1
    np.savez("d.npz", x=pixels + 0.25, y=np.arange(20) % 2)
    ebl("train", write(LINEAR), "data.path=d.npz", "input.size=16", "--out", "run")
    np.save("floats.npy", pixels[:2])
    for folder, factor, dtype in (("bytes", 1, "u1"), ("twelve", 4095 / 255, "u2"), ("sixteen", 257, "u2")):
        Path(folder).mkdir()
        for number in range(2):
            Image.fromarray(stored(pixels[number], factor, dtype)).save(f"{folder}/{number}.png")
    ebl("predict", "run", "bytes", "floats.npy", "sixteen", "twelve", "--node", "input", "--out", "inputs.npy")
    inputs = np.load("inputs.npy").reshape(4, -1)
    np.testing.assert_array_equal(inputs[1:3], inputs[[0, 0]])
    np.testing.assert_allclose(inputs[3], inputs[0], atol=1 / 255)


def test_a_dataset_built_from_dark_pictures_gets_the_white_of_the_model():
    np.save("all.npy", stored(RGB[None], 65535, "u2"))
    np.save("dark.npy", stored(RGB[None] * 0.05, 65535, "u2"))
    fitted = trained_input("all.npy").fit_dataset(load("dark.npy"))
    np.testing.assert_allclose(inputs_of(fitted)[0], RGB.transpose(2, 0, 1) * 0.05, atol=1e-5)


def test_a_white_that_the_user_gives_is_used_or_refused():
    Path("d").mkdir()
    write_png("d/a.png", stored(RGB, 3000, "u2"))
    np.testing.assert_allclose(inputs_of(load("d", input={"white": 3000}))[0], RGB.transpose(2, 0, 1), atol=1e-3)
    with pytest.raises(eblcli.InputError, match="but `white` is 1000"):
        load("d", input={"white": 1000})
    np.save("x.npy", RGB[None] * 255)
    unscaled = samples_of(RGB * 255, trained_input("x.npy", white=1), "")
    np.testing.assert_allclose(unscaled[0], RGB.transpose(2, 0, 1) * 255, 1e-6)


def test_a_model_of_format_1_reads_as_it_did():
    input, grey = Input(shape=(1, 10, 14), color="grey", sample_type="format_1"), RGB[..., 0]
    write_png("deep.png", stored(grey, 4095, "u2"))
    np.testing.assert_allclose(input.fit_image("deep.png")[0], grey * 4095 / 65535, atol=1e-5)
    np.testing.assert_allclose(samples_of(grey * 255, input, "")[0, 0], grey * 255, 1e-6)
    assert samples_of(stored(grey, 255, "i8"), input, "").dtype == np.uint8


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("brightness", [1, 0.02])
def test_white_is_zero(dtype, brightness):
    write_tiff("a.tif", stored(RGB[..., 0] * brightness, np.iinfo(dtype).max, dtype), photometric="miniswhite")
    np.testing.assert_allclose(loaded("a.tif", "grey"), 1 - RGB[..., 0] * brightness, atol=0.002)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["u1", "u2", "palette", "png"])
def test_turned_files_come_upright(orientation, kind):
    upright = stored(RGB[..., 0], 255, "u1")
    # For each orientation, where the stored row 0 and column 0 lie in the upright picture, as the standard has it.
    turned = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    turned = [*turned, *(view.T for view in turned)][orientation - 1]
    exif = Image.Exif()
    exif[274] = orientation
    if kind == "palette":
        Image.fromarray(turned).convert("P").save("a", "TIFF", exif=exif)
    elif kind == "png":
        Image.fromarray(turned.astype("u2") * 257).save("a", "PNG", exif=exif)
    else:
        write_tiff("a", stored(turned / 255, np.iinfo(kind).max, kind), extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(Loader("grey").load("a")[0], upright)
    assert probe("a")[:2] == (14, 10)


@pytest.mark.parametrize("suffix", ["jpg", "webp", "png"])
@pytest.mark.parametrize("tag", [b"\x01\x1a\0\2\0\0\0\3" + b"72\0\0", b"\x01\x31\0\3\0\0\0\1\0\1\0\0"])
def test_an_exif_tag_of_the_wrong_type_does_no_harm(tag, suffix):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\2" + b"\x01\x12\0\3\0\0\0\1\0\6\0\0" + tag + b"\0\0\0\0"
    file = save_image(f"a.{suffix}", np.repeat([0, 255], 16), (32, 16), exif=exif)
    np.testing.assert_allclose(Loader("grey").load(file)[0, [4, 28], 8], [0, 255], atol=3)


def test_avif():
    file = save_image("d/a.avif", [200, 100, 50], mode="RGB")
    np.testing.assert_allclose(load(file.parent).splits["all"].inputs[0, :, 0, 0], [200, 100, 50], atol=3)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("alpha_kind", ["unassalpha", "assocalpha"])
def test_planar_tiffs_with_alpha(dtype, alpha_kind):
    alpha = RGB[::-1, :, :1]
    rgba = stored(np.dstack([RGB * alpha if alpha_kind == "assocalpha" else RGB, alpha]), np.iinfo(dtype).max, dtype)
    write_tiff("a.tif", rgba.transpose(2, 0, 1), planarconfig="separate", extrasamples=[alpha_kind])
    np.testing.assert_allclose(loaded("a.tif"), RGB * alpha + 1 - alpha, atol=3 / np.iinfo(dtype).max)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kind", WRITERS)
def test_damaged_files_are_read_or_named(kind):
    WRITERS[kind][2]("whole", RGB)
    whole, random = Path("whole").read_bytes(), np.random.default_rng(0)
    Path("a").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UnreadableImage, match="Cannot read a: "):
        loaded("a")
    for place in random.integers(0, 250, 25):
        Path("a").write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            assert np.isfinite(loaded("a")).all()
        except UnreadableImage as error:
            assert str(error).startswith("Cannot read a: ")


def test_one_colour_picture_among_many_grey_ones_keeps_its_colour():
    for number in range(200):
        save_image(f"d/{number:03}.png", [255, 0, 0] if number == 101 else 76, mode="RGB" if number == 101 else "L")
    assert load("d").splits["all"].inputs[[100, 101], :, 0, 0].tolist() == [[76, 76, 76], [255, 0, 0]]


@pytest.mark.parametrize(("inks", "backdrop"), [([0, 90], 1), ([255, 90], 0), ([0, 255], 0.5)])
def test_the_backdrop_hides_no_drawing(inks, backdrop):
    for ink in inks:
        save_image(f"d/{ink}.png", np.dstack([np.full((8, 8), ink)] * 3 + [np.eye(8) * 255]), (8, 8), "RGBA")
    dataset, input = load("d"), trained_input("d")
    assert input.backdrop == backdrop
    assert np.ptp(inputs_of(dataset), axis=(1, 2, 3)).min() > 0.3
    file = f"d/{inks[0]}.png"
    np.testing.assert_array_equal(samples_of(np.asarray(Image.open(file)), input, "")[0], input.fit_image(file))


@pytest.mark.parametrize("shape", [(3, 9, 12), (4, 9, 12), (6, 12, 12), (6, 12, 16), (3, 4, 4)])
def test_channels_are_found_first_or_last(shape):
    pictures = RANDOM.integers(0, 256, (2, *shape), np.uint8)
    for array in (pictures, pictures.transpose(0, 2, 3, 1)):
        np.save("x.npy", array)
        np.testing.assert_array_equal(load("x.npy").splits["all"].inputs, pictures)


def test_a_fourth_channel_is_dropped_only_if_it_is_alpha():
    rgb = RGB[None].transpose(0, 3, 1, 2)
    np.save("opaque.npy", np.dstack([RGB, np.ones((10, 14))])[None])
    np.testing.assert_allclose(inputs_of(load("opaque.npy")), rgb, 1e-6)
    assert trained_input("opaque.npy").color == "rgb"
    np.save("infrared.npy", np.dstack([RGB, RGB[::-1, :, 0]])[None])
    assert load("infrared.npy").description.shape == (4, 10, 14)


def test_the_pixels_of_pictures_may_come_as_a_table():
    pixels = RANDOM.integers(0, 256, (12, 4, 4), np.uint8)
    model = eblcli.train(write(LINEAR), pixels, np.arange(12) % 2)
    np.savetxt("rows.csv", pixels.reshape(12, 16), "%d", ",", header=",".join("abcdefghijklmnop"), comments="")
    energies = [record["energy"] for record in ebl("predict", model.path, "rows.csv").records]
    assert energies == model.predict(pixels).energy.tolist()


def test_the_shape_of_the_net_settles_where_the_channels_are():
    np.save("x.npy", maps := RANDOM.integers(0, 256, (2, 8, 4, 4), np.uint8))
    np.testing.assert_array_equal(load("x.npy", input={"shape": [8, 4, 4]}).splits["all"].inputs, maps)


@pytest.mark.parametrize("array", [RANDOM.normal(0, 50, (5, 9, 9)), RANDOM.uniform(0, 200, (5, 81))])
def test_numbers_that_are_no_pictures_stay_as_they_are(array):
    np.save("x.npy", array)
    np.testing.assert_allclose(inputs_of(load("x.npy")).reshape(array.shape), array, 1e-6)
    np.testing.assert_allclose(samples_of(abs(array), trained_input("x.npy"), "").ravel(), abs(array).ravel(), 1e-6)


@pytest.mark.parametrize("shape", [(3, 1, 32), (3, 32, 1), (1, 3, 32)])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_signals_keep_their_channels_and_are_never_resampled(shape, order):
    signals = RANDOM.integers(0, 200, (6, 3, 32))
    np.save("x.npy", signals.transpose(order))
    input, expected = trained_input("x.npy", shape=shape), signals.reshape(6, *shape)
    np.testing.assert_array_equal(inputs_of(input.fit_dataset(load("x.npy", input={"shape": shape}))), expected)
    np.testing.assert_array_equal(samples_of(signals.transpose(order), input, ""), expected)
    np.testing.assert_array_equal(samples_of(signals[0], input, ""), expected[:1])
    with pytest.raises(eblcli.InputError, match="never resampled"):
        samples_of(np.ones((6, 3, 40)), input, "")
    with pytest.raises(eblcli.InputError, match="never resampled"):
        load("x.npy", input={"size": 48})


def test_times_in_seconds_keep_their_differences():
    rows = np.c_[1.7e9 + np.arange(60.0), RANDOM.random(60)]
    model = eblcli.train(write(LINEAR), rows, np.arange(60) // 30)
    inputs = model.predict(rows, node="input").output
    np.testing.assert_array_equal(np.diff(inputs[:, 0]), 1)
    np.testing.assert_allclose(inputs[:, 1], rows[:, 1], 1e-6)
    np.save("later.npy", rows + np.array([500, 0]))
    later = inputs_of(trained_input(model.path / "data.npz").fit_dataset(load("later.npy")))
    np.testing.assert_array_equal(later[:, 0, 0, 0], inputs[:, 0] + 500)
