"""Lets long jobs say how far they are, without knowing who shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]


@contextmanager
def _unseen(description: str, total: int) -> Iterator[Advance]:
    yield lambda _: None


meter: Callable[[str, int], AbstractContextManager[Advance]] = _unseen  # the command line replaces it
