"""The `ebl dataset` commands."""

import click

from .build import build
from .fetch import fetch
from .generate import generate
from .show import show


@click.group(commands=[build, generate, show, fetch])
def dataset() -> None:
    """Build, generate, show and fetch datasets.

    \b
    Example:
      ebl dataset build photos size=64 --out datasets/photos
    """
