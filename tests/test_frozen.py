"""Frozen layers: the cut, the cache of their features, the solved head, and unfreezing."""

import errno
import json
import logging
import multiprocessing
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from support import described, ebl, recipe_from, stop_at_every_turn, trainer_for, write

import eblcli
from eblcli.config import document
from eblcli.errors import InputError
from eblcli.learning.frozen import cache, cut
from eblcli.learning.frozen.cache import FeatureCache
from eblcli.learning.frozen.cut import Cut
from eblcli.learning.frozen.features import Features
from eblcli.learning.frozen.weights import frozen_weights
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import shipped_nets
from eblcli.learning.records import saver
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer
from eblcli.model import file
from eblcli.tasks.registry import task_of

PROBE = """
data: {path: pictures}
layers: [pretrained: vit, global_average_pool, full]
energy: multi_class
loss: nll
"""
TUNED = PROBE + "stages: [{}, {train: {unfreeze: block2, epochs: 3, batch: 16}}]"
LEVELS = """
data: {generate: {shapes: {size: 12, train: 70, test: 0}}}
nodes:
  trunk: {from: input, layers: [convolution: {kernel: 3, maps: 4}, relu, convolution: {kernel: 3, maps: 5}, tanh]}
  fine: {from: trunk.1, layers: [max_pool: 2, dropout: 0.2, full: 4]}
  coarse: {from: trunk, layers: [upsample: 2, convolution: {kernel: 3, maps: 4}, global_average_pool]}
  head: {from: [fine, coarse], layers: [full]}
factors: [multi_class: [head, label]]
loss: nll
train: {epochs: 3, batch: 16, frozen: trunk}
"""


@pytest.fixture(autouse=True)
def computed(tmp_path, monkeypatch):
    """Has even tiny nets cached, in a folder of the test's own. Returns a list of the rows that were computed."""
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(cut, "MIN_WORK", 1)
    monkeypatch.setattr(cut, "MIN_WORK_FOR_A_VALUE", 0)
    monkeypatch.setattr(cut, "MIN_SHARE", 0)
    monkeypatch.setattr(cache, "FREE_BYTES", 0)
    cache._warn_once.cache_clear()
    rows, compute = [], Features._computed
    monkeypatch.setattr(Features, "_computed", lambda self, new: rows.extend(new.values()) or compute(self, new))
    save_vit("vit")
    save_pictures("pictures", 12)
    return rows


def save_vit(folder, seed=0):
    """A vision transformer of two blocks with random weights, as timm saves one."""
    maps, shapes = 12, {"patch_embed.proj": (12, 3, 4, 4), "norm": (12,)}
    for block in ("blocks.0", "blocks.1"):
        shapes |= {f"{block}.attn.qkv": (3 * maps, maps), f"{block}.norm1": (maps,), f"{block}.norm2": (maps,)}
        shapes |= {f"{block}.{name}": (maps, maps) for name in ("attn.proj", "mlp.fc1", "mlp.fc2")}
    shapes = {f"{n}.{kind}": s[:axes] for n, s in shapes.items() for kind, axes in (("weight", 4), ("bias", 1))}
    shapes |= {"cls_token": (1, 1, maps), "pos_embed": (1, 5, maps)}
    random = np.random.default_rng(seed)
    arrays = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    write(json.dumps({"architecture": "vit_tiny_patch4_224", "input_size": [3, 8, 8]}), f"{folder}/config.json")
    safetensors.numpy.save_file(arrays, f"{folder}/model.safetensors")


def save_pictures(folder, count, seed=0, tint=25):
    """Noise in which one colour is a little stronger, so that some mistakes remain."""
    random = np.random.default_rng(seed)
    for channel, name in enumerate(["red", "green", "blue"]):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = random.integers(0, 200, (8, 8, 3)) + tint * (np.arange(3) == channel)
            Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/{name}/{seed}-{number}.png")


def trained(net, *assignments, out="run", threads=1):
    """Returns the metrics of each epoch, and the best model's parameters."""
    history = list(trainer_for(net, *assignments, out=out, threads=threads).epochs())
    return history, file.load(Path(out)).model.parameters


def stored(run):
    return [Path(run, f"{name}.safetensors").read_bytes() for name in ("best", "last")]


def cut_of(net, *assignments):
    recipe = recipe_from(net, *assignments).staged(-1)
    model = recipe.model(described((3, 12, 12)))
    frozen = frozen_weights(model, recipe.train)
    objective = Objective(model, recipe.loss, recipe.train.distortions, frozen=frozen)
    return model, Cut.under([objective.loss, *objective.derivatives(1).values()], frozen, objective.observed.input)


# The cut


def test_the_cut_takes_in_pooling_and_stops_at_dropout_and_upsampling():
    assert [x.shape for x in cut_of(LEVELS)[1].features.values()] == [(5, 8, 8), (4, 5, 5)]
    assert [x.shape for x in cut_of(PROBE)[1].features.values()] == [(12, 1, 1)]
    assert [x.shape for x in cut_of(TUNED)[1].features.values()] == [(12, 1, 5)]  # and not its normalised copy too
    assert not cut_of(LEVELS, "train.frozen=trunk.2")[1].features


def test_a_cut_is_used_only_where_it_pays(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)

    def pays(below, above):
        layers = [f"convolution: {{kernel: 3, padding: 1, maps: {maps}}}" for maps in (64, below, above)]
        return cut_of(f"layers: [{', '.join(layers)}, full]\ntrain: {{frozen: [layers.0, layers.1]}}")[1].pays

    assert pays(64, 8) and not pays(8, 8) and not pays(64, 512)


def test_the_digest_covers_all_below_the_cut_and_nothing_above():
    def digest(*assignments, changed=None):
        model, found = cut_of(LEVELS, *assignments)
        if changed:
            model.parameters[changed].flat[-1] += 1e-6
        return found.digest(model.parameters)

    assert digest() == digest("nodes.fine.layers.2.outputs=9") == digest(changed="head.0.weight")
    others = [digest(change) for change in ("seed=1", "nodes.trunk.layers.3=relu", "input.normalize=global")]
    others += [digest("train.distortions.shift=1"), digest("train.distortions.shift=2"), digest(changed="trunk.2.bias")]
    assert len({digest(), *others}) == 7


@pytest.mark.parametrize("optimizer", ["adam", "lm"])
def test_training_on_cached_levels_equals_training_without(optimizer, computed, monkeypatch):
    history, weights = trained(LEVELS, f"train.optimizer={optimizer}")
    assert sorted(computed) == list(range(70))  # once each, also those for validation
    monkeypatch.setattr(cut, "MIN_WORK", 1 << 60)
    plain_history, plain_weights = trained(LEVELS, f"train.optimizer={optimizer}", out="plain")
    assert len(computed) == 70
    assert history[-1]["validation_loss"] == pytest.approx(plain_history[-1]["validation_loss"], rel=1e-4)
    for name, values in weights.items():
        np.testing.assert_allclose(values, plain_weights[name], atol=1e-5)


def test_a_stage_draws_its_views_once(computed):
    distorted = ["train.distortions={shift: 2}", "data.validation=0", "train.epochs=5"]
    trained(LEVELS, *distorted, out="fresh")
    assert not computed  # without `views`, a net of one's own still gets new distortions in every epoch
    trained(LEVELS, *distorted, "train.views=3")
    assert np.bincount(computed).tolist() == [3] * 70
    trained(LEVELS, *distorted, "train.views=4", out="more")
    assert np.bincount(computed).tolist() == [4] * 70


def test_a_field_that_moves_with_the_picture_moves_with_its_cached_view():
    """The frozen layer copies the picture, and so does the field. They are then equal only under the same draw."""
    x = np.random.default_rng(0).random((20, 1, 6, 6), np.float32)
    net = """
fields: {mask: picture}
nodes:
  copy: {from: input, layers: [gain]}
  out: {from: copy, layers: [gain]}
factors: [euclidean: [out, mask]]
input: {normalize: standard}
train: {epochs: 2, frozen: copy, views: 2, learning_rate: 0, distortions: {shift: 2, flip: true}}
"""
    losses = []
    eblcli.train(write(net), x, fields={"mask": x}, on_epoch=lambda metrics: losses.append(metrics["loss"]))
    assert max(losses) < 1e-6 and list(Path("cache/features").glob("*.features"))


# The cache


def test_only_new_pictures_and_new_weights_are_computed(computed):
    trained(PROBE, out="first")
    trained(PROBE, out="second", threads=3)
    trained(PROBE, "train.epochs=2", out="by steps")
    assert len(computed) == 36 and stored("first") == stored("second")
    save_pictures("pictures", 2, seed=1)
    Image.new("RGB", (8, 8), "red").save("pictures/red/0-0.png")
    trained(PROBE, "seed=5", out="grown")
    assert len(computed) == 36 + 7
    save_vit("vit", seed=1)
    trained(PROBE, out="other")
    assert len(computed) == 36 + 7 + 42


def test_damaged_records_are_computed_again(computed):
    trained(PROBE, out="first")
    (path,) = Path("cache/features").glob("*.features")
    content = bytearray(path.read_bytes()[:-5])  # as a kill in the middle of a write leaves it
    content[30] ^= 1
    path.write_bytes(content)
    for run in ("second", "third"):
        trained(PROBE, out=run)
        assert len(computed) == 36 + 2 and stored(run) == stored("first")


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("trouble", ["no folder", "full", "nearly full", "over the limit", "no memory either"])
def test_it_trains_the_same_without_the_disk(trouble, monkeypatch, caplog):
    trained(LEVELS, out="cached")
    shutil.rmtree("cache")
    if trouble == "full":
        monkeypatch.setattr(FeatureCache, "_make_room", full_disk)
    elif trouble == "nearly full":
        monkeypatch.setattr(cache.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    elif trouble == "over the limit":
        monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.00005")
    else:
        Path("cache").touch()
    if trouble == "no memory either":
        monkeypatch.setattr(cache, "MAX_BYTES_IN_MEMORY", 0)
    with caplog.at_level(logging.WARNING):
        trained(LEVELS)
    assert stored("run") == stored("cached") and caplog.text.count("Features cannot be kept") == 1


def add_rows(name, numbers):
    features = FeatureCache(name, 20)
    features.expect([key_of(number) for number in numbers])
    for number in numbers:
        features.add([key_of(number)], np.full((1, 20), number, np.float32))


def key_of(number):
    return number.to_bytes(cache.KEY_BYTES, "little")


def test_the_files_used_longest_ago_make_room(monkeypatch):
    def sizes():
        return {path.stem: path.stat().st_size // 100 for path in Path("cache/features").glob("*.features")}

    monkeypatch.setenv(cache.LIMIT_VARIABLE, "1e-6")  # ten records
    add_rows("a", range(4))
    add_rows("b", range(4))
    cache.os.utime("cache/features/b.features", (0, 0))
    add_rows("c", range(4))
    assert sizes() == {"a": 4, "c": 4}
    add_rows("c", range(20, 28))  # other samples, for which the old ones leave no room
    assert sizes() == {"c": 8}
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "lots")
    with pytest.raises(InputError, match="number of gigabytes"):
        add_rows("d", [1])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="the children need the fixture")
def test_processes_share_a_file():
    spans = [range(0, 60), range(90, 30, -1), range(0, 90, 2)]
    processes = [multiprocessing.get_context("fork").Process(target=add_rows, args=("a", span)) for span in spans]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    features = FeatureCache("a", 20)
    assert all((features.get(key_of(number)) == number).all() for number in range(91))
    assert Path("cache/features/a.features").stat().st_size == 91 * 100


# The solved head


def test_the_template_is_scored_out_of_fold_by_every_command():
    net = ["photos-pretrained", "data.path=pictures", "layers.0.pretrained.model=vit", "input.size=8"]
    result = ebl("train", *net, "--out", "run")
    (metrics,) = result.records
    assert "36 train." in result.stderr and "Cross-validated on 36 samples" in result.stderr
    assert metrics["interval"][0] < metrics["validation_error"] < metrics["interval"][1]
    for arguments in ([], ["--split", "validation"], ["--data", "pictures"]):
        (record,) = ebl("eval", "run", *arguments).records
        assert (record["split"], record["samples"], record["interval"]) == ("cross-validated", 36, metrics["interval"])
        assert record["loss"] == pytest.approx(metrics["validation_loss"])
    (fitted,) = ebl("eval", "run", "--split", "train").records
    assert fitted["loss"] == pytest.approx(metrics["loss"], rel=1e-3) and fitted["loss"] < metrics["validation_loss"]
    ebl("show", "run", "--out", "report.html")
    assert "36 cross-validated samples" in Path("report.html").read_text(encoding="utf-8")
    assert "Its head is solved" in ebl("train", "run", "--resume").stderr


def test_splits_that_are_asked_for_stay_held_out():
    (metrics,), _ = trained(PROBE, "data.validation=6", "data.test=9")
    assert "cross_validated" not in metrics
    assert [ebl("eval", "run", "--split", name).records[0]["samples"] for name in ("validation", "test")] == [6, 9]
    assert len(file.load(Path("run")).model.store.fixed["out_of_fold.marks"]) == 21


def test_pictures_without_a_signal_score_no_better_than_chance():
    save_pictures("noise", 15, tint=0)
    for path in list(Path("noise").glob("*/*")):
        for copy in range(2):
            shutil.copy(path, path.with_stem(f"{path.stem}-{copy}"))
    (metrics,), _ = trained(PROBE, "data.path=noise", "train.distortions.flip=true", "train.views=2")
    assert metrics["validation_error"] > 0.5 and metrics["validation_loss"] > 1.05


@pytest.mark.parametrize(
    "change",
    [
        ["loss.nll.beta=3"],
        ["train.balance=true"],
        ["energy=null", "factors=[cross_entropy: [layers, label]]", "loss=energy"],
    ],
)
def test_every_way_to_write_the_head_gives_the_same_probabilities(change):
    for path in list(Path("pictures/red").iterdir())[:6]:
        path.unlink()
    x = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), np.uint8)
    (plain,), _ = trained(PROBE, out="plain")
    (other,), _ = trained(PROBE, *change)
    assert plain["validation_error"] == other["validation_error"]
    expected, found = (eblcli.load(run).predict(x).class_probabilities for run in ("plain", "run"))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_several_labels_and_real_targets_are_solved():
    save_pictures("strong", 12, tint=55)
    paths = sorted(Path("strong").glob("*/*"))
    labels = {"red": "warm;primary", "green": "cold", "blue": "cold;primary"}
    write("image,labels\n" + "".join(f"{path},{labels[path.parent.name]}\n" for path in paths), "sets.csv")
    (metrics,), _ = trained(PROBE, "data.path=sets.csv", out="sets")
    assert metrics["interval"][1] >= metrics["validation_ap"] > 0.9 and metrics["validation_f1"] > 0.8

    x = np.random.default_rng(0).normal(size=(80, 6)).astype(np.float32)
    net = write("input: {normalize: standard}\nlayers: [full]\ntrain: {solve: true}")
    model = eblcli.train(net, x, 500 + x @ np.arange(6.0))
    np.testing.assert_allclose(model.predict(np.eye(6)).output.ravel(), 500 + np.arange(6), atol=0.01)


def test_samples_that_the_frozen_layers_learnt_from_are_not_cross_validated():
    trained(TUNED, "data.validation=9", out="tuned")
    trained(PROBE, out="probe")
    for source, count in (("tuned", 9), ("probe", 36)):
        begun = start.begin(Path("net.yaml"), [], Run(Path(f"from-{source}")), Path(source), 1, task_of)
        assert next(Trainer(begun, 1).epochs())["cross_validated"] == count


# Freezing and unfreezing


@pytest.mark.parametrize(
    ("change", "learnt"),
    [
        ([], set()),
        (["train.unfreeze=Block2"], {"block2", "norm"}),
        (["train.unfreeze=layers.0.norm"], {"norm"}),
        (["train.frozen=layers.0.patches"], {"block1", "block2", "norm"}),
        (["train.unfreeze=all"], {"patches", "block1", "block2", "norm"}),
    ],
)
def test_a_pretrained_layer_is_frozen_unless_the_stage_says_otherwise(change, learnt):
    recipe = recipe_from(PROBE, *change)
    model = recipe.model(described((3, 8, 8)))
    names = model.layout.shapes.keys() - frozen_weights(model, recipe.train)
    assert {name.split(".")[2] for name in names} == learnt | {"weight", "bias"}
    assert bool(recipe.train.solve) == (not learnt)
    assert recipe_from(document.dump(recipe.plain())).plain() == recipe.plain()


@pytest.mark.parametrize(
    ("net", "change", "message"),
    [
        (PROBE, "train.unfreeze=blok2", "Did you mean 'block2'"),
        (PROBE + "train: {solve: true}", "train.unfreeze=norm", "Freeze the others: layers.0.norm"),
        (PROBE + "train: {solve: true}", "loss=hinge", "multi_class with the loss nll"),
        (PROBE + "train: {solve: true}", "layers.2.full.bias=false", "`full` layer with a bias"),
        (PROBE, "layers=[pretrained: vit, global_average_pool]", "full"),
        (LEVELS, "train.unfreeze=all", "no pretrained layer"),
    ],
)
def test_mistakes_are_explained(net, change, message):
    with pytest.raises(InputError, match=message):
        trainer_for(net, change)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_pretrained_weights_get_their_share_of_the_rate(optimizer):
    def first_moves(share):
        settings = f"train={{unfreeze: norm, epochs: 1, batch: 999, learning_rate: 0.01, optimizer: {optimizer}}}"
        trainer = trainer_for(PROBE, settings, f"train.pretrained_rate={share}", out=f"run-{share}")
        before = {name: values.copy() for name, values in trainer.checkpoint.model.parameters.items()}
        list(trainer.epochs())
        return {name: values - before[name] for name, values in trainer.checkpoint.model.parameters.items()}

    full, quarter = first_moves(1), first_moves(0.25)
    for name, share in (("layers.0.norm.0.bias", 0.25), ("layers.2.weight", 1)):
        assert np.abs(full[name]).max() > 1e-5
        np.testing.assert_allclose(quarter[name], share * full[name], atol=1e-7)


def test_a_later_stage_tunes_the_top_on_cached_levels(computed):
    history, weights = trained(TUNED)
    assert [metrics["stage"] for metrics in history] == [0, 1, 1, 1] and len(computed) == 2 * 36
    _, original = trained(PROBE, out="probe")
    changed = {name.split(".")[2] for name in weights if not np.array_equal(weights[name], original[name])}
    assert changed == {"block2", "norm", "weight", "bias"}
    assert {name.split(".")[3] for name in file.load(Path("run/last.safetensors")).state} == changed


def test_many_frozen_weights_are_written_seldom_and_resuming_stays_exact(monkeypatch):
    settings = ["stages.1.train.epochs=6", "stages.1.train.best=loss", "stages.1.train.learning_rate=0.05"]
    settings += ["stages.1.train.distortions.shift=1", "stages.1.train.views=2", "data.validation=9"]
    history, _ = trained(TUNED, *settings, out="often")
    assert 2 < file.load(Path("often")).notes["epoch"] < len(history)  # so the best one has to be remembered

    written, save = [], file.save
    monkeypatch.setattr(saver, "MANY_FROZEN", 1)
    monkeypatch.setattr(saver, "SECONDS_WITH_MANY", 1e9)
    monkeypatch.setattr(file, "save", lambda model, path: written.append(path.stem) or save(model, path))
    trained(TUNED, *settings, out="seldom", threads=2)
    assert written == ["last", "best", "last", "last", "best", "last"] and stored("seldom") == stored("often")

    epochs = trainer_for(TUNED, *settings, out="killed").epochs()
    assert [next(epochs)["epoch"] for _ in range(5)][-1] == 5
    epochs.close()
    list(Trainer(start.resume(None, [], Run(Path("killed")), 1, task_of), 1).epochs())
    assert stored("killed") == stored("often") and len(Run(Path("killed")).history()) == 7

    assert stop_at_every_turn(trainer_for(TUNED, *settings), lambda resumed, _: Trainer(resumed, 1)) > 5
    assert stored("run") == stored("often")


def test_the_templates_commented_lines_work():
    text = shipped_nets()["photos-pretrained"].read_text(encoding="utf-8")
    text = text.replace("\n# stages:", "\nstages:").replace("\n#   - ", "\n  - ").replace("block11", "block2")
    first, second = recipe_from(text, "layers.0.pretrained.model=vit").all_stages
    assert first.train.solve and second.train.unfreeze == "block2" and not second.train.solve
