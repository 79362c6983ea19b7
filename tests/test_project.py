"""The reference is current, and imports point one way."""

import ast
import re
import runpy

from support import ROOT, described, recipe_from

ROOMS = [
    "cli",
    "display",
    "api",
    "exchange",
    "detection",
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


def test_imports_point_down_the_list_of_folders():
    upward, seen = [], 0
    for rank, room in enumerate(ROOMS):
        for path in (ROOT / "eblcli" / room).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            targets = [(node.module or "").split(".") for node in nodes if isinstance(node, ast.ImportFrom)]
            rooms = [target[1] for target in targets if target[0] == "eblcli" and len(target) > 1]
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
