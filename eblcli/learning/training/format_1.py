"""What a model or run of format 1 did not store, worked out from what it did."""

import logging
from pathlib import Path

from eblcli.data.splits.seen import Seen, all_marks
from eblcli.errors import InputError
from eblcli.model import file

from ..recipes.recipe import whole_recipe_of
from .stages import Stages

log = logging.getLogger(__name__)


def seen_by(stored: file.Stored, path: Path, threads: int) -> Seen:
    """The model's own record. A model of format 1 has none, so its splits are drawn again from its data."""
    if seen := Seen.stored_in(stored.model.store.fixed):
        return seen
    recipe = whole_recipe_of(stored).as_read_by(stored.model)
    data = recipe.staged(-1).data
    if not (data.generate or (data.path and data.path.exists())):
        return Seen()
    try:
        stages = Stages(recipe, threads)
    except InputError as error:
        log.info(f"{path} does not record its training samples, and its data cannot be read. {error}")
        return Seen()
    last = file.find(path).with_name(file.LAST)
    notes = file.load(last, may_be_collapsed=True).notes if last.exists() else {}
    is_same_run = notes.get("recipe", {}).get("data") == stored.notes["recipe"].get("data")
    if not is_same_run or notes.get("fingerprint") == stages.fingerprint():
        return stages.seen

    log.warning(
        f"{path} does not record its training samples, and its data has changed since. "
        "So all of that data counts as trained on, except for a test split that the source itself has."
    )
    dataset = data.load(recipe.input, threads, divide=False)
    used = (Seen(all_marks(dataset, name)) for name in dataset.splits if name != "test")
    return Seen.joined([stages.seen, *used])
