"""The commands of docs/walkthroughs.md, as they stand there, and every command's help."""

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
from support import ROOT, ebl

from eblcli.cli.main import ebl as root_command

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walkthroughs.md").read_text(encoding="utf-8"), re.DOTALL)


def follow(number):
    """Only lines with a pipe or a redirection need a shell, and pay for a new interpreter."""
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    printed = ""
    for line in BLOCKS[number].splitlines():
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


def test_photographs_to_a_classifier():
    generate("shapes", "size=48", "level=easy", "classes=circle,triangle", "train=300", "test=2")
    shutil.copytree("made/train", "photos")
    shutil.copy("made/test/triangle/1.png", "new.png")
    *_, scores, answer = follow(0)
    assert scores["error"] < 0.25 and answer["label"] == "triangle"
    assert Path("report.html").exists()


def test_boxes_to_a_detector():
    generate("scenes", "size=110", "objects=2", "train=40", "test=6")
    shutil.copytree("made/images/test", "street")
    Path("made").rename("boxes")
    assert follow(1)[-1]["ap"] > 0.3
    assert len(Path("found.jsonl").read_text().splitlines()) >= 3
    assert len(list(Path("drawn").iterdir())) == 6


def test_pictures_to_features_and_samples():
    generate("shapes", "train=120", "test=0")
    Path("pictures").mkdir()
    for path in Path("made").rglob("*.png"):
        shutil.copy(path, "pictures")
    epochs = [record for record in follow(2) if "epoch" in record]
    assert epochs[-1]["validation_reconstruction_error"] < epochs[0]["validation_reconstruction_error"]
    assert np.load("features.npy").shape == (120, 128)
    assert Path("samples.png").exists() and Path("filters.png").exists()


def commands_of(command):
    yield command
    for inner in getattr(command, "commands", {}).values():
        yield from commands_of(inner)


@pytest.mark.parametrize("command", list(commands_of(root_command)), ids=lambda command: command.name)
def test_help_has_an_example(command):
    assert re.search(r"Examples?:\n +ebl ", command.get_help(click.Context(command)))
