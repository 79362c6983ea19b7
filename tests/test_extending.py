"""The layer and the task that docs/architecture.md walks through work from an installed package."""

import os
import re

import numpy as np
from support import ROOT, ebl, write

NET = (
    "data: {path: d.npz, task: regression}\ntask: stars\nlayers: [gate: {start: 2}, full]\ntrain: {learning_rate: 0.03}"
)
ENTRY_POINTS = "[eblcli.layers]\ngate = my_layer:Gate\n[eblcli.tasks]\nstars = my_task:Stars\n"


def test_the_examples_train_evaluate_and_export():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    layer, task = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    site = write(layer, "site/my_layer.py").parent.resolve()
    write(task, "site/my_task.py")
    write("Metadata-Version: 2.1\nName: mine\nVersion: 1\n", "site/mine-1.dist-info/METADATA")
    write(ENTRY_POINTS, "site/mine-1.dist-info/entry_points.txt")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT)])}
    x = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    np.savez("d.npz", x=x, y=(3 + 2 * x[:, 0]).round())

    assert "validation_stars_off" in ebl("train", write(NET), "data.test=0.2", "--out", "run", env=env).records[-1]
    (record,) = ebl("eval", "run", env=env).records
    assert record["stars_off"] <= record["interval"][1] < record["baseline"]
    assert {line["output"][0] for line in ebl("predict", "run", "d.npz", env=env).records} <= {1, 2, 3, 4, 5}
    assert "Wrote" in ebl("export", "run", env=env).stderr
