"""Runs the manual's examples as they stand there, and checks its links and every command's help."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import test_sounds
from PIL import Image
from support import ROOT, ebl, require_hub_model, save_video
from test_defects import part
from test_forecasts import hourly, rhythms
from test_masks import save, scene

from eblcli.cli.main import ebl as root_command


def example(page, heading, language):
    """Returns the first block of code in that language under a heading of the manual."""
    section = (ROOT / "docs" / page).read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


def follow(heading, page="walkthroughs.md"):
    """Runs the commands under a heading, and returns the records that they print.

    Only lines with a pipe or a redirection run in a shell, because each of those starts a new interpreter.
    """
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    printed = ""
    for line in example(page, heading, "sh").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        printed += ebl(*arguments).stdout if program == "ebl" and not {"|", ">"} & {*arguments} else in_a_shell(line)
    return [json.loads(line) for line in printed.splitlines()]


def in_a_shell(line):
    script = f'set -eo pipefail; ebl() {{ "$PYTHON" -m eblcli "$@"; }}\n{line}'
    result = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def generate(kind, *settings):
    ebl("dataset", "generate", kind, *settings, "validation=0", "--images", "--out", "made")


def test_the_ring_under_each_loss():
    *_, answer = follow("The ring under each loss", "energies.md")
    assert sorted(top["output"][0] for top in answer["top"]) == pytest.approx([-0.8, 0.8], abs=0.05)


def test_masks_to_areas(monkeypatch):
    require_hub_model("timm/mobilenetv3_large_100.ra_in1k")
    monkeypatch.setattr("eblcli.tasks.masks.views.MAX_VIEWS", 8)  # which takes seconds, and is enough here
    for number in range(15):
        pixels, numbers = scene(number)
        save(f"cells/images/{number}.png", pixels), save(f"cells/masks/{number}.png", numbers)
    save("new.png", scene(99)[0])
    *_, answer = follow("From masks to areas", "masks.md")
    assert np.mean(np.array(Image.open(answer["mask"])) == scene(99)[1]) > 0.8
    assert sum(answer["areas"].values()) == 90 * 50 and Path("report.html").exists()


def test_sounds_to_events():
    test_sounds.save_chirps("words/{0}/{2}.wav", 6)
    sound, truth = test_sounds.strung(4)
    test_sounds.save("new.wav", test_sounds.chirp("up", 99)), test_sounds.save("meeting.wav", sound)
    answers = follow("From recordings to events", "signals.md")[-5:]
    assert [answer["label"] for answer in answers] == ["up", *(name for *_, name in truth)]


def test_a_table_to_a_forecast():
    hourly(rhythms(600), "sales.csv")
    printed = [
        ebl(*shlex.split(line, comments=True)[1:])
        for line in example("forecasts.md", "From a table to a forecast", "sh").splitlines()
    ]
    assert printed[2].records[0]["scaled_mse"] < printed[2].records[0]["baseline"]
    assert len(list(csv.DictReader(printed[3].stdout.splitlines()))) == 14 * 2 and Path("report.html").exists()


def test_good_parts_to_a_heat_map():
    require_hub_model("timm/vit_small_patch14_dinov2.lvd142m")
    for number in range(12):
        part(f"parts/good/{number}.png", number)
    part("new.png", 9, 90)
    *_, answer = follow("From good parts to a heat map", "defects.md")
    assert answer["rejected"] and Path(answer["heat_map"]).exists()


def test_photographs_to_a_classifier():
    generate("shapes", "size=64", "level=easy", "classes=circle,triangle", "train=24", "test=2")
    shutil.copytree("made/train", "photos")
    shutil.copy("made/test/triangle/1.png", "new.png")
    require_hub_model("timm/vit_small_patch14_dinov2.lvd142m")
    *_, scores, answer = follow("Photographs to a classifier")
    assert scores["split"] == "cross-validated" and scores["error"] < 0.25 and answer["label"] == "triangle"
    assert Path("report.html").exists()


def test_a_classifier_from_scratch():
    generate("shapes", "size=48", "level=easy", "classes=circle,triangle", "train=300", "test=2")
    shutil.copytree("made/train", "photos")
    shutil.copy("made/test/triangle/1.png", "new.png")
    *_, scores, answer = follow("A classifier from scratch")
    assert scores["error"] < 0.25 and answer["label"] == "triangle"
    assert Path("report.html").exists()


def test_a_table_to_predictions():
    random = np.random.default_rng(0)
    area, rooms = random.integers(40, 200, 410), random.integers(1, 7, 410)
    town = random.choice(["north", "south", "west"], 410)
    price = 2 * area + 10 * rooms + 50 * (town == "north") + random.normal(0, 5, 410)
    rows = np.column_stack([area, rooms, town, price])
    np.savetxt("houses.csv", rows[:400], "%s", ",", header="area,rooms,town,price", comments="")
    np.savetxt("new.csv", rows[400:, :3], "%s", ",", header="area,rooms,town", comments="")

    scores = follow("A table to predictions")[-1]
    low, high = scores["interval"]
    assert scores["split"] == "test"
    assert low < scores["mse"] < high < scores["baseline"] / 20
    with Path("prices.csv").open(encoding="utf-8", newline="") as file:
        predicted = [float(row["output"]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(predicted, price[400:], atol=25)


def test_arrays_to_predictions():
    inputs = np.random.default_rng(0).normal(size=(300, 2))
    np.savez("data.npz", x=inputs, y=(inputs[:, 0] > 0).astype(int), classes=["left", "right"])
    np.save("new.npy", [[-1.0, 0.0], [1.0, 0.0]])
    assert [record["label"] for record in follow("NumPy arrays", "arrays.md")[-2:]] == ["left", "right"]


def test_a_net_with_further_inputs():
    """The class follows from the age and the site, so a net that read only the scans could not learn it."""
    random = np.random.default_rng(0)
    ages, sites = random.uniform(20, 80, 2000), random.choice(["north", "south"], 2000)
    diagnoses = np.where(ages + 20 * (sites == "north") > 60, "ill", "well")
    scans = random.integers(0, 256, (2000, 8, 8), np.uint8)
    np.savez("patients.npz", x=scans, age=ages, site=sites, y=diagnoses)
    Path("net.yaml").write_text(example("arrays.md", "Further inputs", "yaml"), encoding="utf-8")
    assert ebl("train", "net.yaml").records[-1]["validation_error"] < 0.1


def test_boxes_to_a_detector(monkeypatch):
    generate("scenes", "size=96", "objects=2", "clutter=4", "train=80", "test=6")
    shutil.copytree("made/images/test", "new-photos")
    Path("made").rename("boxes")
    save_video("street.mp4", [Image.open(path) for path in Path("new-photos").iterdir()])
    require_hub_model("timm/mobilenetv3_large_100.ra_in1k")
    monkeypatch.setattr("eblcli.api.new_net.boxes.MAX_EPOCHS", 3)  # which takes seconds, and is enough here
    (scores,) = (record for record in follow("Boxes to a detector") if "ap" in record)
    assert scores["split"] == "test" and scores["ap"] > 0.6
    assert len(Path("counts.jsonl").read_text().splitlines()) == 6 and Path("drawn/street.mp4").exists()
    assert len(list(Path("to-correct").iterdir())) == 13


def test_pictures_to_features_and_samples():
    generate("shapes", "train=120", "test=0")
    Path("pictures").mkdir()
    for path in Path("made").rglob("*.png"):
        shutil.copy(path, "pictures")
    epochs = [record for record in follow("Unlabelled pictures to features and samples") if record.get("stage")]
    assert epochs[-1]["validation_reconstruction_error"] < epochs[0]["validation_reconstruction_error"]
    assert np.load("features.npy").shape == (120, 128)
    assert Path("samples.png").exists() and Path("filters.png").exists()


def anchors_of(page):
    """Returns the anchors that GitHub gives the page's headings."""
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_to_sections_lead_to_a_heading():
    links = [
        (page.parent / target if target else page, anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("d*/*.md")]
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 30
    assert not [f"{page.name}#{anchor}" for page, anchor in links if anchor not in anchors_of(page)]


def commands_of(command):
    yield command
    for inner in getattr(command, "commands", {}).values():
        yield from commands_of(inner)


@pytest.mark.parametrize("command", list(commands_of(root_command)), ids=lambda command: command.name)
def test_help_has_an_example(command):
    assert re.search(r"Examples?:\n +ebl ", command.get_help(click.Context(command)))
