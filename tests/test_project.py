"""The reference is current, and imports point one way."""

import ast
import re
import runpy
from importlib.util import resolve_name

from support import ROOT, described, recipe_from

ROOMS = [
    "cli",
    "display",
    "api",
    "exchange",
    "tasks",
    "learning",
    "inference",
    "model",
    "modules",
    "data",
    "engine",
    "config",
]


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
    assert {path.parent.name for path in ROOT.glob("eblcli/*/__init__.py")} == set(ROOMS)
    upward, seen = [], 0
    for rank, room in enumerate(ROOMS):
        for path in (ROOT / "eblcli" / room).rglob("*.py"):
            rooms = [name.split(".")[1] for name in imported_by(path) if name.startswith("eblcli.")]
            upward += [(path.name, other) for other in rooms if other in ROOMS[:rank]]
            seen += len(rooms)
    assert seen > 50
    assert not upward


def test_links_in_the_manual_lead_somewhere_and_its_graphs_are_sound():
    pages = [ROOT / "README.md", *ROOT.glob("d*/*.md")]
    links = [
        (page, target) for page in pages for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert len(links) > 30
    assert not [target for page, target in links if not (page.parent / target).exists()]
    for block in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/graphs.md").read_text("utf-8"), re.DOTALL):
        assert recipe_from(block).model(described((1, 8, 8))).layout.size
