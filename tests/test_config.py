"""YAML as people write it: the same net, or a message with the file, line, key and remedy."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import OFFLINE_NETS, TINY, described, ebl, mat_bytes, recipe_from, write

from eblcli.config import document
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import read_recipe, shipped_nets


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "net.yaml, line 1: the file is empty"),
        ("layers:\n\t- tanh", "line 2: YAML does not allow a tab here. Use spaces"),
        ("layers: [tanh\nloss: nll", "line 2: not valid YAML: while parsing a flow sequence from line 1"),
        ("loss: nll\nlayers: []\nloss: hinge", "line 3: loss: given twice, on lines 1 and 3"),
        ("loss: nll\nlayers: []\nLoss: hinge", "line 3: Loss: given twice, on lines 1 and 3"),
        (
            "layers: []\ntrain:\n  learning_rat: 1",
            "line 3: train.learning_rat: unknown key. Did you mean 'learning_rate'",
        ),
        ("layers: []\ntrain: {lr: 1}", "Did you mean 'learning_rate'"),
        ("layers: []\ntrain: {epochs:3}", "with a colon and a space"),
        ("layers: []\ntrain:\n  epochs: many", "line 3: train.epochs: expected an integer, not 'many'"),
        ("layers: []\ntrain: {batch: 0}", "train.batch: expected a number greater than or equal to 1"),
        ("layers: []\ntrain: {learning_rate: .nan}", "train.learning_rate: expected a number"),
        ("layers: []\ntrain: {learning_rate: 0,01}", "decimal point"),
        ("loss: nll", "the key 'layers' is missing"),
        ("layers:\n- tanh\n- tahn", "line 3: layers.1: there is no layer 'tahn'. Did you mean 'tanh'"),
        ("layers: [linear]", "Use full"),
        ("layers:\n- tanh:\n  relu:", "line 3: layers.0.relu: 'tanh' and 'relu' are in one item"),
        ("layers:\n- convolution: {maps: 2}", "line 2: layers.0.convolution: the key 'kernel' is missing"),
        ("layers:\n- convolution: {kernel: 3, maps: 2, ftbl: [1, 2]}", "'maps' is given too"),
        ("layers:\n- tanh\n- convolution: {kernel: 13, maps: 2}", "line 3: layers.1.convolution: a window of 13×13"),
        ("layers:\n- convolution: {kernel: 3, ftbl: [2, 4]}", "for 2 input maps, but 1 arrive"),
        ("layers:\n- convolution: {kernel: 3, rtbl: [1, 4, 2]}", "Lower the fan-in"),
        ("layers:\n- convolution: {kernel: 3, table: [[0, 0], [1, 1]]}", "reads map 1"),
        ("layers:\n- convolution: {kernel: 3, table: [[0, 0], [0, 2]]}", "no pair feeds output map 1"),
        ("layers:\n- convolution: {kernel: 3, table: [[0, 0], [0, 0]]}", "listed twice"),
        ("layers: [full, tanh, full]", "layers.0: only the last layer before a factor may leave out 'outputs'"),
        ("layers:\n- full: 5", "line 2: layers.0.full: 'layers' gives 5 outputs, but euclidean needs 3"),
        ("layers: [full]\nenergy: two_class", "line 2: energy: two_class needs two classes"),
        ("layers: [{full: 10000000}, full]", "over the limit"),
        ("loss: nll\nlayers: &a [*a]", "line 2: values are nested more than 40 deep. Do aliases repeat without end"),
        ("loss: nll\nlayers:\n" + "- " * 5000, "line 3: values are nested more than 40 deep"),
        (f"a: &a [{'x,' * 100}]\nb: &b [{'*a,' * 100}]\nc: [{'*b,' * 100}]", "line 3: this holds more than 500,000"),
        ('layers: []\ndata: {path: "C:\\Users\\me"}', "line 2: a backslash has a meaning within double quotes"),
        ("layers: []\ndata: {test: 100%}", "line 2: data.test: expected a percentage below 100"),
        ("layers: !!python/object/apply:os.getcwd []\nloss: x", "there is no loss 'x'"),
    ],
    ids=lambda value: value[:40],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(InputError) as caught:
        recipe_from(text).model(described((1, 12, 12)))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "layer",
    [
        "convolution: {kernel: [5, 5], table: 'rtbl(8, 24, 4)'}",
        "convolution: {kernel: 5x5, table: rtbl(8, 24, 4)}",
        "convolution: {table: rtbl(8,24,4), kernel: 5}",
        "Convolution:\n    Kernel: 5\n    table: RTBL(8, 24, 4)",
        "convolution:\n  kernel: 5\n  rtbl: [8, 24, 4]\n  stride: null",
    ],
)
def test_spellings_of_one_layer(layer):
    clean = recipe_from("layers: [convolution: {kernel: 5, rtbl: [8, 24, 4]}]")
    assert recipe_from(f"layers:\n- {layer}").plain() == clean.plain()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(encoding):
    Path("other.yaml").write_bytes(TINY.replace("\n", "\r\n").encode(encoding))
    assert read_recipe(Path("other.yaml")).plain() == recipe_from(TINY).plain()


def test_numbers_are_numbers_and_names_stay_text():
    recipe = recipe_from("layers: []\ndata: {classes: [no, on, null, 010, 1.10]}\ntrain: {l1: 1e-4}", "train.l2=1.0e4")
    assert (recipe.train.l1, recipe.train.l2) == (1e-4, 1e4)
    assert recipe.data.classes == ["no", "on", "null", "010", "1.10"]
    assert recipe_from(document.dump(recipe.plain())).plain() == recipe.plain()


def test_overrides():
    changes = ["layers.0.kernel=[2, 4]", "layers.2.max_pool.stride=1", "layers.3.rate=0.3", "layers.4.full.bias=no"]
    recipe = recipe_from(TINY, *changes, "loss.hinge.margin=2", "data.path=my #1: data")
    assert (recipe.layers[0].kernel, recipe.layers[3].rate, recipe.layers[4].bias) == ((2, 4), 0.3, False)
    assert (recipe.layers[2].size, recipe.layers[2].stride, recipe.loss.margin) == ((2, 2), (1, 1), 2)
    assert (recipe.data.generate, recipe.data.path) == (None, Path("my #1: data").resolve())
    assert recipe_from("layers: [max_pool: 3]", "layers.0.max_pool.stride=1").layers[0].size == (3, 3)
    for change, message in [("layers.9.size=1", "from 0 to 4"), ("epochs", "KEY=VALUE"), ("epochs=3", "train.epochs")]:
        with pytest.raises(InputError, match=message):
            recipe_from(TINY, change)


def test_an_override_wins_in_any_spelling_but_class_names_keep_their_case():
    net = "layers: [max_pool: 3]\nTrain: {learning_rate: 1, epochs: 7, l2: 1}\ninput: {colour: rgb}"
    changes = ["train.learning-rate=2", "train.L2=null", "input.color=grey", "layers.0.max-pool.stride=1"]
    recipe = recipe_from(net, *changes, "data.rename.Cat=cat", "data.rename.CAT=cat", "data.path=~old")
    assert (recipe.train.learning_rate, recipe.train.epochs, recipe.train.l2, recipe.input.color) == (2, 7, 0, "grey")
    assert (recipe.layers[0].size, recipe.layers[0].stride) == ((3, 3), (1, 1))
    assert (recipe.data.rename, recipe.data.path) == ({"Cat": "cat", "CAT": "cat"}, Path("~old").resolve())


def test_merge_keys():
    merged = document.parse("{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}", document.Origin())
    assert merged == {"a": "0", "b": "1", "c": "2"}


def test_paths_in_a_file_are_relative_to_it():
    net = write("data: {path: digits}\nlayers: [convolution: {kernel: 1, table: t.mat}]", "nets/a.yaml")
    Path("nets/t.mat").write_bytes(mat_bytes(np.array([[0, 1], [0, 0]])))
    assert read_recipe(net).data.path == Path("nets/digits").resolve()
    assert read_recipe(net).layers[0].table == [(0, 1), (0, 0)]


@pytest.mark.parametrize("name", OFFLINE_NETS)
def test_a_resolved_net_reads_back_the_same(name):
    recipe = read_recipe(shipped_nets()[name])
    assert recipe_from(document.dump(recipe.plain())).plain() == recipe.plain()


@given(
    st.lists(
        st.tuples(st.integers(0, len(TINY)), st.integers(0, 6), st.text(" \n:-[]{},0159.x&*'", max_size=3)), max_size=3
    )
)
def test_a_damaged_file_is_read_or_refused(edits):
    text = TINY
    for at, length, inserted in edits:
        text = text[:at] + inserted + text[at + length :]
    try:
        assert recipe_from(text).model(described((1, 12, 12))).fields.classes
    except InputError as error:
        assert str(error).startswith("net.yaml, line")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [" + "1," * 200 + "[[[ not even YAML", "more than 100 values"),
        ("a: &a " + "x" * 300 + "\nb: [*a, *a, *a, *a]", "more than 1,000 characters"),
    ],
)
def test_a_document_is_refused_as_soon_as_it_passes_a_limit(text, message, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 100)
    monkeypatch.setattr(document, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=message):
        document.read(write(text))


def test_check_takes_a_thousand_layers():
    net = write("input: {shape: [4]}\nlayers:\n" + "- full: 4\n- tanh\n" * 499 + "- full\n")
    *rows, total = ebl("check", net).records
    assert total["gradients_agree"] and total["parameters"] == 499 * 20 + 50
    assert [row["parameters"] for row in rows[1:5]] == [20, 0, 20, 0]


def test_both_parsers_read_the_shipped_nets_alike(monkeypatch):
    assert document.parse("layers: [{full:}]", document.Origin()) == {"layers": [{"full": ""}]}
    slowly = [read_recipe(path).plain() for path in OFFLINE_NETS.values()]
    monkeypatch.setattr(document, "MAX_TYPED_BYTES", 0)
    assert [read_recipe(path).plain() for path in OFFLINE_NETS.values()] == slowly
