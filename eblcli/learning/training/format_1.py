"""What a model or run of format 1 did not store, worked out from what it did."""

import logging
from contextlib import suppress
from pathlib import Path

from eblcli.data.splits.seen import Seen, all_marks
from eblcli.errors import InputError
from eblcli.model import file

from ..recipes.recipe import whole_recipe_of
from .stages import Stages

log = logging.getLogger(__name__)


def seen_by(stored: file.Stored, path: Path, threads: int, other: Path | None = None) -> Seen:
    """Returns the samples that a model has seen. Format 1 has no record, so its splits are drawn again.

    If that data is gone, the `other` data that the model is now used on may be the same, in a new place.
    """
    if seen := Seen.stored_in(stored.model.store.fixed):
        return seen
    recipe = whole_recipe_of(stored).as_read_by(stored.model)
    data, last = recipe.staged(-1).data, file.find(path).with_name(file.LAST)
    if not (data.generate or data.path):
        return Seen()
    notes = file.load(last, may_be_collapsed=True).notes if last.exists() else {}
    is_same_run = notes.get("recipe", {}).get("data") == stored.notes["recipe"].get("data")
    fingerprint = notes.get("fingerprint") if is_same_run else None
    is_gone = bool(data.path and not data.path.exists())
    if is_gone and other:
        recipe = recipe.model_copy(update={"data": recipe.data.model_copy(update={"path": other.resolve()})})
    stages = None
    with suppress(InputError):
        stages = Stages(recipe, threads)
    if not stages or (is_gone and fingerprint != stages.fingerprint()):
        return Seen(has_gaps=True)
    if fingerprint in (None, stages.fingerprint()):
        return stages.seen

    log.warning(
        f"{path} does not record its training samples, and its data has changed since. "
        "So all of that data counts as trained on, except for a test split that the source itself has."
    )
    dataset = data.load(recipe.input, threads, divide=False)
    used = (Seen(all_marks(dataset, name)) for name in dataset.splits if name != "test")
    return Seen.joined([stages.seen, *used])
