"""Pictures of models, the HTML report, and the timing of layers."""

import base64
import os
import shutil
import subprocess
import sys
import warnings
import zipfile
from contextlib import nullcontext
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support import ROOT, TINY, described, ebl, recipe_from, save_image, trainer_for, write
from test_rbms import MOVING

from eblcli.api.report import report
from eblcli.display import charts, content
from eblcli.display.kernels import kernel_panels
from eblcli.display.page import render
from eblcli.display.states import state_panels
from eblcli.display.subject import Subject
from eblcli.errors import Collapsed
from eblcli.inference.answers import Predictor
from eblcli.learning.diagnostics.surface import Surface
from eblcli.learning.recipes.recipe import find_net
from eblcli.tasks.classify.task import MAX_MISTAKES_SHOWN, worst_mistakes
from eblcli.tasks.registry import task_of

HOSTILE = '<img src=x onerror="document.title=1">&amp;'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def hostile_run():
    np.savez("data.npz", x=np.random.default_rng(0).random((90, 8, 8)), y=np.array([HOSTILE, "</table>", "b"] * 30))
    list(trainer_for(TINY, "data.path=data.npz", out="<b>&run").epochs())
    return "<b>&run"


def assert_whole_and_harmless(page):
    assert {"Curves", "Confusion matrix", "Worst mistakes", "The net", "Kernels", HOSTILE, "<b>&run"} <= set(page.texts)
    assert all(keys["src"].startswith("data:") and "onerror" not in keys for tag, keys in page.tags if tag == "img")
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}


def test_the_report_of_a_run_in_progress_keeps_names_as_text():
    with Path(hostile_run(), "metrics.jsonl").open("a") as metrics:
        metrics.write('{"epoch": 3, "lo')
    ebl("show", "<b>&run", "--out", "report.html")
    assert_whole_and_harmless(Page(Path("report.html").read_text(encoding="utf-8")))
    Path("data.npz").unlink()
    assert "data.npz is not there" in report([Subject(Path("<b>&run"), 1)])
    for line in ('{"loss": 1}', '{"epoch": 1, "validation_error": 1}', '{"epoch": 1, "validation_loss": "low"}', "1"):
        write(line + "\n", "<b>&run/metrics.jsonl")
        assert "metrics.jsonl is damaged" in ebl("show", "<b>&run", status=2).stderr


AWKWARD_NAMES = ["$5 to $10", "$\\frac{$", "_hidden", "<b>&amp;", "猫", "बिल्ली", "{{ 1 + 1 }}", "a\x00b", "\udcff"]
NAMES_AS_SHOWN = {*AWKWARD_NAMES[:-2], "a\\x00b", "\\udcff"}


def charts_with(names):
    series = [content.Series([0, 1], [index, 1], name) for index, name in enumerate(names)]
    heatmaps = [content.Heatmap(name, np.eye(4), np.zeros((0, 2))) for name in names]
    nodes = [content.Node(name, "", "white", 0, row, []) for row, name in enumerate(names)]
    return [
        content.LineChart("lines", series),
        content.ScatterChart("points", series),
        content.BarChart("bars", names, range(len(names))),
        content.ContourChart("contours", heatmaps, (0, 1), (0, 1), None),
        content.Diagram("diagram", nodes),
    ]


@pytest.mark.parametrize("chart", charts_with(AWKWARD_NAMES), ids=lambda chart: chart.title)
def test_names_stay_text_in_every_chart(chart):
    with warnings.catch_warnings(action="error"):
        assert charts.to_image(chart).mode == "RGB"
        page = Page(render("title", [content.Section("section", [content.Figure(chart)])]))
    (source,) = (attributes["src"] for tag, attributes in page.tags if tag == "img")
    svg = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
    assert {text.text for text in svg.iterfind(".//{*}text")} >= NAMES_AS_SHOWN


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=ascii)
def test_names_stay_text_in_every_element(name):
    elements = [
        content.Paragraph(name),
        content.Code(name),
        content.Table([name], [[name], [content.Cell(name, shade=-1, series=0)]]),
        content.Gallery([content.Figure(name, name)]),
    ]
    page = Page(render(name, [content.Section(name, elements), content.Section("empty", [])]))
    assert sum(text in NAMES_AS_SHOWN for text in page.texts) == 10
    assert "empty" not in page.texts


def test_a_frame_of_a_film_looks_like_its_chart_drawn_alone():
    ramp = np.linspace(0, 1, 64).reshape(8, 8)
    film = [
        content.ContourChart("epoch", [content.Heatmap("E", values, np.zeros((0, 2)))], (0, 1), (0, 1), (0, 1))
        for values in (ramp, ramp.T, np.zeros((8, 8)))
    ]
    for frame, chart in zip(charts.to_frames(film), film, strict=True):
        difference = np.asarray(frame.convert("RGB"), float) - np.asarray(charts.to_image(chart))
        assert np.abs(difference).mean() < 2


def test_only_commands_that_draw_import_the_drawing_libraries():
    def libraries_of(*arguments):
        log = ebl(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()} & {"matplotlib", "jinja2"}

    assert not libraries_of("--help")
    assert not libraries_of("train", write(TINY), "--out", "run")
    assert not libraries_of("predict", "run", save_image("picture.png"))
    assert not libraries_of("eval", "run")
    assert libraries_of("eval", "run", "--plot", "outputs.png") == {"matplotlib"}


def test_charts_ignore_the_users_matplotlib_settings_and_are_quiet():
    np.savez("data.npz", x=np.random.default_rng(0).random((90, 8, 8)), y=np.array(["$_$", "_b", "猫"] * 30))
    list(trainer_for(TINY, "data.path=data.npz").epochs())
    write("text.usetex: True\nno.such.key: 1\n", "matplotlibrc")
    shown = ebl("show", "run", env=os.environ | {"MPLBACKEND": "not-installed"})
    assert shown.stderr.strip() == "Wrote run.html."


def test_the_wheel_holds_the_templates(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"eblcli/display/templates/report.{suffix}" for suffix in ("html", "css")} <= set(wheel.namelist())


def test_the_worst_mistakes_are_those_where_the_right_answer_is_furthest_behind():
    list(trainer_for(TINY, "data.validation=150").epochs())
    subject = Subject(Path("run"), 1)
    model, split = subject.model, subject.split
    scores = Predictor(model, 1).all_of("scores", split.inputs, split.rows)
    gaps = scores[np.arange(len(split)), split.targets[split.rows]] - scores.min(1)
    expected = [(split.rows[k], scores[k].argmin()) for k in np.argsort(-gaps)[:MAX_MISTAKES_SHOWN]]
    assert worst_mistakes(split, task_of(model, subject.recipe, 1).scores(split)) == expected


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_in_a_browser():
    page = write(report([Subject(Path(hostile_run()), 1)]), "report.html").resolve().as_uri()
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--user-data-dir=profile",
    ]
    options += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
        "--screenshot=shot.png",
        "--window-size=1100,1400",
    ]
    shown = subprocess.run(["chromium", *options, page], capture_output=True, text=True, timeout=120, check=True)
    assert_whole_and_harmless(Page(shown.stdout))
    assert (np.asarray(Image.open("shot.png").convert("RGB")) == (0x1F, 0x77, 0xB4)).all(
        2
    ).sum() > 500  # the curves' ink


def test_runs_are_compared_by_the_settings_that_differ():
    for name, rate in (("a", 0.01), ("b", 0.02)):
        list(trainer_for(TINY, f"train.learning_rate={rate}", out=name).epochs())
    ebl("show", "a", "b")
    texts = Page(Path("runs.html").read_text(encoding="utf-8")).texts
    assert texts[texts.index("train.learning_rate") :][:3] == ["train.learning_rate", "0.01", "0.02"]
    assert "train.epochs" not in texts


@pytest.mark.parametrize(
    ("net", "settings", "heading"),
    [
        (MOVING, [], "Samples"),
        ("autoencoder", ["data.generate.shapes={size: 8, train: 100}"], "Codes"),
        ("detector", ["data.generate.scenes={train: 20, test: 0, size: 100}", "stages=null"], "Precision and recall"),
        ("linear-regression", ["data.generate.linear.inputs=1"], "Energy surface"),
        ("babyai", ["data.generate.babyai={train: 100, test: 0}"], "Worst mistakes"),
    ],
    ids=["rbm", "codes", "detector", "regression", "questions"],
)
def test_each_kind_of_model_gets_its_own_section(net, settings, heading):
    list(trainer_for(net if "\n" in net else find_net(net), *settings, "train.epochs=1").epochs())
    assert heading in Page(report([Subject(Path("run"), 1)])).texts


def test_the_pictures_show_the_table_and_the_states():
    model = recipe_from("layers: [convolution: {kernel: 3, table: [[0, 0], [1, 0], [1, 1]]}, relu, full]").model(
        described((2, 5, 5))
    )
    _, (_, table), _ = kernel_panels(model)
    assert [[table.getpixel((6 + 10 * x, 6 + 10 * y))[0] < 100 for x in (0, 1)] for y in (0, 1)] == [
        [True, False],
        [True, True],
    ]
    captions = [caption for caption, _ in state_panels(model, {"input": np.zeros((1, 2, 5, 5), np.float32)})]
    assert [caption.split()[0] for caption in captions[1:5]] == ["input", "layers.0", "layers.1", "layers.2"]
    ebl("show", "faces", save_image("face.png"))
    ebl("show", "faces")
    assert min(Image.open(f"faces-{kind}.png").height for kind in ("states", "inside")) > 500


def test_the_surface_shows_which_loss_collapses():
    heights = {}
    for loss in ("energy", "square_square"):
        with pytest.raises(Collapsed) if loss == "energy" else nullcontext():
            list(trainer_for(find_net("spirals"), f"loss={loss}", "train.epochs=10", out=loss).epochs())
        subject = Subject(Path(loss, "last.safetensors"), 1)
        sheets = Surface(subject.model, subject.split, 1).sheets(subject.model)
        heights[loss] = np.median([sheet.values[24:72, 24:72] for sheet in sheets])  # between the samples
    assert heights["energy"] < heights["square_square"] / 5
    assert "ends elsewhere" not in ebl("show", "energy", "--out", "film.gif").stderr
    assert Image.open("film.gif").n_frames > 20


def test_check_times_every_layer():
    *layers, total = ebl("check", write(TINY), "--time").records
    by_name = {record["name"]: record for record in layers}
    assert min(by_name["layers.0"][key] for key in ("forward_seconds", "backward_seconds", "share_of_peak")) > 0
    assert total["backward_seconds"] == pytest.approx(sum(record["backward_seconds"] for record in layers))
    assert "optimiser" in by_name
