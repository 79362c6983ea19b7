"""Draws docs/pictures/ring.png, the energy of the ring under each loss: python benchmarks/ring_picture.py"""

import tempfile
from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt

import eblcli
from eblcli.display.subject import Subject
from eblcli.errors import Collapsed
from eblcli.learning.diagnostics.surface import surface_of

figure, panels = plt.subplots(1, 4, figsize=(12, 2.9), layout="constrained", sharey=True)
for panel, loss in zip(panels, ["nll", "hinge", "perceptron", "energy"], strict=True):
    with tempfile.TemporaryDirectory() as folder:
        with suppress(Collapsed):
            eblcli.train("many-answers", settings={"loss": loss, "train.epochs": 20}, out=Path(folder, "run"))
        subject = Subject(Path(folder, "run"), 1)
        surface = surface_of(subject.model, subject.split, 1)
        (sheet,) = surface.sheets(subject.model)
    inner = sheet.values[16:-16, 16:-16]  # where the samples are
    image = panel.imshow(sheet.values, extent=surface.ranges.ravel(), aspect="auto", vmin=0, vmax=inner.max())
    low, high = surface.ranges.T
    panel.scatter(*(low + sheet.points * (high - low)).T, s=2, c="white")
    panel.set(title=loss, xlabel="x", xlim=(-1, 1), ylim=(-1.4, 1.4))
    figure.colorbar(image)
panels[0].set_ylabel("y")
figure.savefig(Path(__file__).parents[1] / "docs/pictures/ring.png", dpi=70)
