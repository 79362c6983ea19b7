"""The failures that a user sees as one short message, each with its exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class EblError(Exception):
    """The job was understood but failed."""

    exit_status = 1


class InputError(EblError):
    """Bad usage, or a bad file."""

    exit_status = 2


class Collapsed(EblError):
    """Training ran to its end, and left an energy that cannot tell answers apart."""


class Interrupted(EblError):
    """Stopped on request, with the work saved."""

    exit_status = 130


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt `word`: the nearest choice, or else all of them."""
    names = sorted(choices)
    nearest = get_close_matches(word.lower(), names, n=1, cutoff=0.7)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
