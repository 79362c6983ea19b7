"""What earlier releases stored still opens, whole, and gives the same answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ebl, load, sizes

import eblcli
from eblcli.data.fields import QUESTION
from eblcli.model import file

FOLDERS = sorted(Path(__file__).with_name("fixtures").glob("format-*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name, autouse=True)
def stored(request, in_empty_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return request.param


@pytest.mark.parametrize("answers", ["expected.json", "expected-models.json"])
def test_models_answer_as_they_did(answers):
    for command, (expected,) in json.loads(Path(answers).read_text(encoding="utf-8")):
        found = ebl(*command).records[0]
        for key, value in expected.items():
            assert found[key] == (value if isinstance(value, str) else pytest.approx(value, rel=2e-3, abs=2e-3))


@pytest.mark.parametrize("run", ["classifier", "coder", "rbm", "questions"])
def test_runs_resume(run):
    seen = []
    eblcli.train(run, settings={"train.epochs": 3}, resume=True, on_epoch=seen.append)
    assert [line["epoch"] for line in seen] == [3]


def test_sweeps_keep_their_runs_and_take_more_seeds(stored):
    ranking = json.loads(Path("ranking.json").read_text(encoding="utf-8"))
    found = ebl("sweep", "sweep", "--resume", "--seeds", 2)
    values = {str(record["settings"]): record["values"] for record in found.records}
    assert len(ranking) == len(values) == 2
    for record in ranking:
        old, _ = values[str(record["settings"])]
        assert [old] == record["values"]
    for run in (run for record in ranking for run in record["runs"]):
        assert Path(run, "metrics.jsonl").read_bytes() == (stored / run / "metrics.jsonl").read_bytes()


def test_datasets_open():
    dataset = load("dataset")
    assert sizes(dataset) == {"train": 4, "test": 2}
    np.testing.assert_array_equal(dataset.splits["train"].inputs[0].transpose(1, 2, 0), Image.open("picture.png"))
    assert "the" in dataset.fields.question.text(dataset.splits["train"].arrays[QUESTION].ravel())


def test_eval_of_an_old_run_keeps_its_splits_and_notices_changed_data():
    (record,) = ebl("eval", "classifier", "--split", "validation").records
    epoch = file.load(Path("classifier")).notes["epoch"]
    in_training = json.loads(Path("classifier/metrics.jsonl").read_text(encoding="utf-8").splitlines()[epoch - 1])
    assert record["loss"] == pytest.approx(in_training["validation_loss"], rel=1e-3)

    for name in ("best", "last"):  # as if the data had grown
        path = Path(f"classifier/{name}.safetensors")
        path.write_bytes(path.read_bytes().replace(b'train\\": 60', b'train\\": 90'))
    if file.load(Path("classifier")).notes.get(file.BEGUN_IN_FORMAT_1):
        assert "its data has changed" in ebl("eval", "classifier", "--split", "validation", status=2).stderr
    else:
        (grown,) = ebl("eval", "classifier", "--split", "validation").records
        assert grown["samples"] >= record["samples"] and grown["left_out"] == 0
    assert ebl("eval", "classifier").records[0]["samples"] == 20


def test_an_old_model_whose_data_is_gone_is_scored_only_on_data_that_is_vouched_for():
    stored = file.load(Path("classifier"))
    del stored.notes["recipe"]["data"]["generate"]
    stored.notes["recipe"]["data"]["path"] = "gone"
    stored.model.store.fixed = {name: a for name, a in stored.model.store.fixed.items() if not name.startswith("seen")}
    file.save(stored, Path("moved.safetensors"))
    pictures = np.random.default_rng(0).integers(0, 256, (30, 8, 8), np.uint8)
    np.savez("d.npz", x=pictures, y=stored.model.fields.classes * 10)
    assert "--new-data" in ebl("eval", "moved.safetensors", "--data", "d.npz", status=2).stderr
    assert ebl("eval", "moved.safetensors", "--data", "d.npz", "--new-data").records[0]["samples"] == 30
    ebl("train", "classifier/net.yaml", "data.path=d.npz", "--from", "moved.safetensors", "--out", "next")
    assert "--new-data" in ebl("eval", "next", status=2).stderr
