"""Finding defects after seeing only good pictures. A small random net stands in for the pretrained one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from support import ebl, write

import eblcli
from eblcli.model import file
from eblcli.modules.dense import Patches
from eblcli.tasks.defects.inspector import Inspector
from eblcli.tasks.defects.scores import auroc_with_interval, threshold_for
from eblcli.tasks.defects.task import pixel_energies

NET = """
input: {size: 64}
nodes: {looks: {from: input, layers: [convolution: {kernel: 4, stride: 4, maps: 12}, tanh]}}
factors: [patches: {of: looks, memory: 500}]
"""


def part(path, seed, flaw=0):
    """Saves a striped part, and returns the mask of its flaw."""
    random = np.random.default_rng(seed)
    pixels = 120 + 50 * np.sin(np.arange(100) / 3 + random.uniform(0, 7)) + random.normal(0, 5, (80, 100))
    mask, (row, column) = np.zeros(pixels.shape, bool), random.integers(5, 60, 2)
    mask[row : row + 12, column : column + 12] = flaw
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels + flaw * mask * random.choice([-1, 1], mask.shape)).clip(0, 255).astype(np.uint8)).save(
        path
    )
    return mask


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("defects") / "d"
    for number in range(30):
        part(data / f"train/good/{number:03}.png", number)
    for number in range(6):
        part(data / f"test/good/{number:03}.png", 100 + number)
        for kind, flaw in ("faint", 9), ("plain", 90):
            (data / "ground_truth" / kind).mkdir(parents=True, exist_ok=True)
            mask = part(data / f"test/{kind}/{number:03}.png", 200 * flaw + number, flaw)
            Image.fromarray(mask).save(data / f"ground_truth/{kind}/{number:03}_mask.png")
    ebl("train", write(NET, data.parent / "net.yaml"), f"data.path={data}", "--out", data.parent / "run")
    return data.parent / "run"


@pytest.mark.xdist_group("defects")
def test_the_scores_are_scikit_learns(run):
    (record,), answers = ebl("eval", run).records, ebl("predict", run, run.parent / "d/test").records
    is_bad = ["good" not in Path(answer["input"]).parts for answer in answers]
    assert record["auroc"] == pytest.approx(roc_auc_score(is_bad, [answer["energy"] for answer in answers]))
    assert record["recall"] == pytest.approx(
        np.mean([x["rejected"] for x, bad in zip(answers, is_bad, strict=True) if bad])
    )
    assert record["recall_by_class"]["plain"] == 1 and record["false_alarms"] < 0.4

    paths = [Path(answer["input"]) for answer in answers]
    patches = eblcli.load(run).predict(np.array([Image.open(path) for path in paths])).patch_energies
    masks = [run.parent / f"d/ground_truth/{path.parent.name}/{path.stem}_mask.png" for path in paths]
    truth = [np.array(Image.open(mask)) if mask.exists() else np.zeros((80, 100), bool) for mask in masks]
    expected = roc_auc_score(np.ravel(truth), np.ravel([pixel_energies(each, (100, 80)) for each in patches]))
    assert record["pixel_auroc"] == pytest.approx(expected, abs=1e-4) and expected > 0.8


@pytest.mark.xdist_group("defects")
def test_heat_maps_share_one_scale(run):
    mask, _ = part("bad.png", 999, 90), part("good.png", 999)
    bad, good = ebl("predict", run, "bad.png", "good.png", "--heat-map", "heat").records
    colour = [np.ptp(np.array(Image.open(answer["heat_map"]).convert("RGB")), axis=2) for answer in (bad, good)]
    assert bad["rejected"] and colour[0][mask].mean() > 60 > 4 * colour[1].mean()
    ebl("show", run, "--out", "report.html")


@pytest.mark.xdist_group("defects")
def test_only_good_pictures_decide_anything_on_any_threads(run):
    shutil.copytree(run.parent / "d/train/good", "parts/OK")
    for source in run.parent / "d", "parts", "parts/OK":
        assert ebl("new", "--data", source, "--force").records[0]["template"] == "defects"
    ebl("train", write(NET), "data.path=parts", "--threads", 1, "--out", "alone")
    ours, theirs = (file.load(path).model.store.fixed for path in (run, Path("alone")))
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours if name.startswith("patches"))
    assert len(ours["patches.fine.patches"]) == 500

    shutil.copytree(run.parent / "d/test/plain", "parts/scratch")
    ebl("train", "net.yaml", "data.path=parts", "--out", "sorted")
    assert ebl("eval", "sorted").records[0]["auroc"] == 1
    assert ebl("eval", "alone", "--data", run.parent / "d/test").records[0]["samples"] == 18


@pytest.mark.parametrize("count", [8, 19, 100])
def test_the_threshold_keeps_its_rate_of_false_alarms(count):
    energies = np.random.default_rng(0).lognormal(0, 0.3, (3000, count + 1))
    assert np.mean([row[0] > threshold_for(row[1:], 0.05) for row in energies]) == pytest.approx(0.05, abs=0.013)


def test_several_shots_of_one_part_do_not_lower_the_threshold():
    random = np.random.default_rng(0)
    parts = random.normal(size=(120, 8, 8, 12)).astype(np.float32)
    shots = (parts[:20].repeat(3, 0) + random.normal(0, 0.1, (60, 8, 8, 12))).astype(np.float16)
    inspector = Inspector.of(shots, np.arange(60), Patches(of="looks"), 1)
    assert np.mean([inspector.energies(new)[0] > inspector.threshold for new in parts[20:]]) < 0.2


def test_the_interval_of_the_auroc_covers_the_truth():
    random, truth = np.random.default_rng(0), 0.9214  # of two normal distributions that are 2 apart
    intervals = [auroc_with_interval(random.normal(size=20), random.normal(2, size=40))[1] for _ in range(400)]
    assert 0.91 < np.mean([low <= truth <= high for low, high in intervals]) < 0.995
