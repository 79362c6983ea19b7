"""The reference is current, and imports point one way."""

import ast
import graphlib
import re
import runpy
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from support import ROOT, described, recipe_from

from eblcli.extensions import EXTENSIONS
from eblcli.tasks.density.task import MEASURES as RBM_MEASURES
from eblcli.tasks.registry import TASKS

FOLDERS = [
    "cli",
    "api",
    "exchange",
    "hub",
    "tasks",
    "display",
    "rbm",
    "learning",
    "inference",
    "model",
    "modules",
    "data",
    "engine",
    "config",
]
CORE = ["exchange", "hub", "learning", "inference", "model", "modules", "data", "engine", "config"]
REGISTRIES = {"eblcli.modules.registry": ["layers", "factors"], "eblcli.learning.objectives.registry": ["losses"]}


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run: python docs/make_reference.py"


def imported_by(path):
    """Full dotted names, however the import is spelt."""
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_down_the_list_of_folders():
    assert {path.parent.name for path in ROOT.glob("eblcli/*/__init__.py")} == set(FOLDERS)
    upward, seen = [], 0
    for rank, folder in enumerate(FOLDERS):
        for path in (ROOT / "eblcli" / folder).rglob("*.py"):
            folders = [name.split(".")[1] for name in imported_by(path) if name.startswith("eblcli.")]
            upward += [(path.name, other) for other in folders if other in FOLDERS[:rank]]
            seen += len(folders)
    assert seen > 50
    assert not upward


def test_no_modules_import_each_other_in_a_circle():
    """Imports count wherever they stand: under TYPE_CHECKING, inside functions, and in the loading of a registry."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "eblcli").rglob("*.py")
    }
    imports = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported_by(path)} & paths.keys()
        for module, path in paths.items()
    }
    for registry, parts in REGISTRIES.items():
        imports[registry] |= {f"{package}.{part}" for package in EXTENSIONS for part in parts}
    siblings = {module for module in paths if module.startswith("eblcli.modules.")}
    imports["eblcli.modules.registry"] |= siblings - {"eblcli.modules.registry"}
    assert "eblcli.model.builder" in imports["eblcli.model.model"]
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(paths)  # a CycleError names any circle


def test_the_core_names_no_rbm():
    paths = [path for folder in CORE for path in (ROOT / "eblcli" / folder).rglob("*.py")]
    assert len(paths) > 100
    texts = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}
    assert not [name for name, text in texts.items() if re.search("rbm|boltzmann|gibbs", name + text, re.IGNORECASE)]


@pytest.mark.parametrize("first_import", ["eblcli.model.file", "eblcli.rbm.losses"])
def test_an_rbm_loads_whatever_is_imported_first(first_import):
    program = f"""
import pathlib, sys, {first_import}
from eblcli.model.file import load
stored = load(pathlib.Path(sys.argv[1]))
from eblcli.learning.recipes.recipe import recipe_of
print(stored.model.net.energy.name, recipe_of(stored).loss.name)
"""
    output = subprocess.check_output([sys.executable, "-c", program, ROOT / "tests/fixtures/format-1/rbm"], text=True)
    assert output.split() == ["free_energy", "contrastive_divergence"]


def test_the_core_names_no_task():
    """It neither imports a task nor spells the name of a task's class, or of one of its measures."""
    classes = {kind.__name__ for kind in TASKS.values()} - {"Detect"}  # which is also the section `detect` of a net
    measures = {measure.name for kind in TASKS.values() for measure in getattr(kind, "measures", ())}
    measures |= {measure.name for measure in RBM_MEASURES}
    measures -= {"loss", "reconstruction_error", "free_energy", "error"}  # the graph's outputs, and `best: error`
    assert len(classes) > 5 and {"mse", "log_likelihood"} <= measures
    found = []
    for folder in set(FOLDERS[FOLDERS.index("tasks") + 1 :]) - {"rbm"}:
        for path in (ROOT / "eblcli" / folder).rglob("*.py"):
            found += [(path.name, name) for name in imported_by(path) if name.startswith("eblcli.tasks")]
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Name) and node.id in classes:
                    found.append((path.name, node.id))
                elif isinstance(node, ast.Constant) and node.value in measures:
                    found.append((path.name, node.value))
    assert set(found) <= {("losses.py", "mse"), ("registry.py", "mse")}  # advice for those who write `loss: mse`


def test_every_task_folder_is_in_the_registry():
    assert {path.parent.name for path in ROOT.glob("eblcli/tasks/*/task.py")} <= set(TASKS)


def test_links_in_the_manual_lead_somewhere_and_its_graphs_are_sound():
    pages = [ROOT / "README.md", *ROOT.glob("d*/*.md")]
    links = [
        (page, target) for page in pages for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert len(links) > 30
    assert not [target for page, target in links if not (page.parent / target).exists()]
    for block in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/graphs.md").read_text("utf-8"), re.DOTALL):
        assert recipe_from(block).model(described((1, 8, 8))).layout.size
