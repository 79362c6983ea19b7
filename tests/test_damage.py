"""Every parser, fed files that are cut short or changed, gives a result or one message."""

import gzip
import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, described, idx_bytes, load, mat_bytes, recipe_from, save_image

from eblcli.errors import InputError
from eblcli.exchange.conf import Conf
from eblcli.exchange.eblearn import convert
from eblcli.learning.recipes.recipe import read_recipe
from eblcli.model import file
from eblcli.tasks.detect.writer import DetectionWriter

FIXTURES = Path(__file__).with_name("fixtures") / "format-1"
PIXELS = np.arange(96, dtype=np.uint8).reshape(6, 4, 4)
VOC = """<annotation><filename>a.png</filename><size><width>8</width><height>6</height></size><object><name>cat</name>
<difficult>0</difficult><bndbox><xmin>2</xmin><ymin>1</ymin><xmax>6</xmax><ymax>5</ymax></bndbox></object></annotation>"""
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 6}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [1, 1, 4, 3], "iscrowd": 0}],
    "categories": [{"id": 3, "name": "cat"}],
}
CONF = """arch = conv0,addc0,tanh,subs1,linear2
input_height = 8
input_width = ${input_height} # a comment
conv0_kernel = 3x3
conv0_stride = 1x1
conv0_table_in = 1
conv0_table_out = 2
subs1_kernel = 2x2
subs1_stride = 2x2
linear2_in = 18
linear2_out = 10
"""
SCRAPS = [
    b"",
    b"-1",
    b"0",
    b"99999999999",
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b",",
    b"\n",
    b"\0",
    b"\xff\xff\xff\x7f",
]


def saved(write, name):
    write(Path(name))
    return Path(name).read_bytes()


def as_source(path):
    return load(
        path.parent if path.name in ("a.txt", "manifest.json") or path.name.startswith("train_") else path,
        input={"size": 4},
    )


def as_net(path):
    recipe = read_recipe(path)
    recipe.model(described((1, 12, 12)))


@cache
def originals():
    arrays = {"x": PIXELS, "y": np.arange(6) % 2}
    files = {
        "images.idx": idx_bytes(PIXELS),
        "images-idx3-ubyte.gz": gzip.compress(idx_bytes(PIXELS), mtime=0),
        "data.mat": mat_bytes(PIXELS),
        "data.npy": saved(lambda path: np.save(path, PIXELS), "x.npy"),
        "data.npz": saved(lambda path: np.savez_compressed(path, **arrays), "x.npz"),
        "data.amat": b"#size: 3 3\n#sizes: 2 1\n0.5 1 0\n1 2 1\n3 4 0\n",
        "data_batch_1.bin": bytes(2 * 3073),
        "table.csv": b"a;b;label\n1,5;red;x\n2;blue;y\n3;red;x\n",
        "list.csv": b"image,question,answer\na.png,Is it red?,yes\na.png,Is it big?,no\n",
        "boxes.csv": b"file,class,x,y,w,h\na.png,cat,1,1,4,3\na.png,dog,2,2,3.5,3\n",
        "a.xml": VOC.encode(),
        "boxes.json": json.dumps(COCO).encode(),
        "a.txt": b"0 0.5 0.5 0.4 0.5\n1 0.3 0.3 0.2 0.2\n",
        "b.jpg": saved(lambda path: save_image(path, size=(24, 24), mode="RGB"), "x.jpg"),
        "b.png": saved(save_image, "x.png"),
        **{name: (FIXTURES / "dataset" / name).read_bytes() for name in ("manifest.json", "train_questions.npy")},
    }
    readers = {name: (content, as_source) for name, content in files.items()}
    return readers | {
        "net.yaml": (TINY.encode(), as_net),
        "old.conf": (CONF.encode(), lambda path: convert(Conf(path))),
        "model.safetensors": ((FIXTURES / "classifier/best.safetensors").read_bytes(), file.load),
    }


NAMES = "images.idx images-idx3-ubyte.gz data.mat data.npy data.npz data.amat data_batch_1.bin table.csv list.csv a.xml"
NAMES += " boxes.csv boxes.json a.txt b.jpg b.png manifest.json train_questions.npy net.yaml old.conf model.safetensors"


def read(name, content):
    shutil.rmtree("source", ignore_errors=True)
    if (FIXTURES / "dataset" / name).exists():
        shutil.copytree(FIXTURES / "dataset", "source")
    else:
        save_image("source/a.png")
    Path("source", name).write_bytes(content)
    originals()[name][1](Path("source", name))


@pytest.mark.parametrize("name", NAMES.split())
def test_the_undamaged_files_are_read(name):
    read(name, originals()[name][0])
    if name != "a.txt":  # a text file that holds no boxes is simply no label file
        with pytest.raises(InputError):
            read(name, b"\0\0\x08\x09 {[")


@pytest.mark.parametrize("name", NAMES.split())
@given(
    st.lists(
        st.tuples(
            st.integers(0, 3000),
            st.integers(0, 4) | st.just(10**6),
            st.sampled_from(SCRAPS) | st.binary(max_size=4),
            st.booleans(),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_damaged_files(name, changes):
    content = bytearray(originals()[name][0])
    for place, length, scrap, keeps_length in changes:
        start = place % (len(content) + 1)
        content[start : start + (len(scrap) if keeps_length else length)] = scrap
    try:
        read(name, bytes(content))
    except InputError as error:
        assert 10 < len(str(error)) < 2000


@pytest.mark.parametrize("split", [b"-1test", b"../source/test", rb"te\u0000st"])
def test_a_manifest_names_no_arrays_but_those_of_known_splits(split):
    with pytest.raises(InputError, match=r"manifest\.json is damaged"):
        read("manifest.json", originals()["manifest.json"][0].replace(b'"test":', b'"' + split + b'":'))


def test_a_dataset_that_lacks_an_array_names_it():
    for array in (FIXTURES / "dataset").glob("*.npy"):
        shutil.copytree(FIXTURES / "dataset", array.stem, ignore=shutil.ignore_patterns(array.name))
        with pytest.raises(InputError, match=f"{array.name} is missing"):
            load(array.stem)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", [b"1e999", b"1e39", b"nan"])
def test_a_target_that_is_not_finite_gets_one_message(target):
    with pytest.raises(InputError, match="target 1 is NaN or infinity"):
        read("data.amat", b"1 2 0\n3 4 " + target)


@pytest.mark.filterwarnings("error")
def test_targets_too_large_for_integers_are_no_labels():
    read("data.amat", b"1 2 1e20\n3 4 1e30")
    assert load("source/data.amat").splits["all"].targets.ravel() == pytest.approx([1e20, 1e30])
    with pytest.raises(InputError, match="not classes, but real values"):
        load("source/data.amat", task="classification")


def test_coco_ids_come_back_on_export(capsys):
    read("boxes.json", json.dumps(COCO).encode())
    DetectionWriter("coco", load("source/boxes.json").fields).close()
    assert json.loads(capsys.readouterr().out)["categories"] == COCO["categories"]


def npy_header(shape):
    text = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}, }}".ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00v\x00" + text.encode()


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
ABSURD = {
    "images.idx": b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3,
    "data.mat": mat_bytes(PIXELS)[:8] + b"\xff\xff\xff\x7f" * 3,
    "data.npy": npy_header((10**6, 10**6)),
    "data.amat": b"#size: 1000000000000 1000000\n1 2\n",
    "a.xml": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]>' + VOC.replace("cat", "&e9;")).encode(),
    "boxes.json": b"[" * 200_000,
    "net.yaml": ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))).encode(),
    "old.conf": (
        "a0 = x\n" + "".join(f"a{n + 1} = {f'${{a{n}}}' * 10}\n" for n in range(12)) + "arch = ${a12}"
    ).encode(),
    "b.png": b"P5 60000 60000 255 ",
    "model.safetensors": b"\xff" * 7 + b"\x7f{}",
}


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_sizes_and_endless_expansion_are_refused(name):
    with pytest.raises(InputError):
        read(name, ABSURD[name])


def test_a_newer_format_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(file, "FORMAT", 7)
    file.save(file.Stored(recipe_from(TINY).model(described((1, 12, 12)))), Path("new.safetensors"))
    monkeypatch.setattr(file, "FORMAT", 1)
    with pytest.raises(InputError, match="has format 7"):
        file.load(Path("new.safetensors"))
    with pytest.raises(InputError, match="has format 7"):
        read("manifest.json", originals()["manifest.json"][0].replace(b'"ebl_dataset": 1', b'"ebl_dataset": 7'))
