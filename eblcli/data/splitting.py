"""Seeded, stratified splits, in which identical pictures stay on one side."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from .dataset import SPLITS, Split
from .pictures import UNSPLIT, Collection
from .selection import Selection
from .storage import pieces

log = logging.getLogger(__name__)


def divide(splits: dict[str, Split], choice: Selection, stratify: bool) -> dict[str, Split]:
    """Holds the splits that the source lacks out of its training samples. Fractions are of all of those."""
    splits = dict(splits)
    if UNSPLIT in splits:
        if "train" in splits:
            log.warning(f"{len(splits[UNSPLIT]):,} samples are in none of the source's splits, and are not used.")
        splits.setdefault("train", splits.pop(UNSPLIT))
    size, random = len(splits.get("train", ())), np.random.default_rng(choice.seed)
    for name, share in (("test", choice.test), ("validation", 0.1 if choice.validation is None else choice.validation)):
        if name in splits:
            if share == 0:
                del splits[name]
            elif getattr(choice, name):
                log.info(f"The data has a {name} split of its own, which is used as it is.")
        elif share and size:
            count = int(share) if share >= 1 else round(share * size)
            if count >= len(splits["train"]):
                raise choice.error(f"that leaves none of the {size} samples to train on.", name)
            splits["train"], splits[name] = hold_out(splits["train"], count, stratify, random)
    return {name: splits[name] for name in SPLITS if splits.get(name)}


def divide_pictures(collection: Collection, choice: Selection) -> Collection:
    """Splits whole pictures, before they are cut, so that no photograph has crops on both sides."""
    pictures = collection.pictures
    digests = np.zeros((len(pictures), 1, 4, 4), np.uint8)  # as tiny pictures, which `divide` keeps with their twins
    for digest, picture in zip(digests, pictures, strict=True):
        with suppress(OSError):
            content = hashlib.blake2b(Path(picture.path).read_bytes(), digest_size=16).digest()
            digest[...] = np.frombuffer(content, np.uint8).reshape(digest.shape)
    _, labels = np.unique([picture.label or "" for picture in pictures], return_inverse=True)
    names = np.array([picture.split for picture in pictures])
    splits = {name: Split(digests, labels, np.flatnonzero(names == name)) for name in dict.fromkeys(names.tolist())}
    placed = {
        row: name
        for name, split in divide(splits, choice, not collection.are_values).items()
        for row in split.rows.tolist()
    }
    return replace(collection, pictures=[replace(pictures[row], split=placed[row]) for row in sorted(placed)])


def capped(split: Split, most: int, random: np.random.Generator) -> Split:
    """At most so many samples of each class."""
    rows = random.permutation(split.rows)
    rows = rows[np.argsort(split.targets[rows], kind="stable")]
    labels = split.targets[rows]
    return replace(split, rows=np.sort(rows[np.arange(len(rows)) - np.searchsorted(labels, labels) < most]))


def checksums(samples: np.ndarray) -> np.ndarray:
    """64 bits for each sample, equal for identical ones: the sum of its words times random multipliers."""
    words = samples.reshape(len(samples), -1).view(np.uint8 if samples[0].nbytes % 4 else np.uint32)
    multipliers = np.random.default_rng(0).integers(0, 1 << 64, words.shape[1], np.uint64)
    return np.concatenate([words[piece] @ multipliers for piece in pieces(words, multipliers.nbytes)])


def hold_out(split: Split, count: int, stratify: bool, random: np.random.Generator) -> tuple[Split, Split]:
    """The samples that stay, and `count` that leave, or as near to that as twins and rare classes allow."""
    # Equal rows of a table are separate observations, but equal pictures are copies.
    is_picture = min(split.inputs.shape[2:]) > 1
    identity = checksums(split.inputs)[split.rows] if is_picture else np.arange(len(split))
    _, first, group_of, sizes = np.unique(identity, return_index=True, return_inverse=True, return_counts=True)
    labels = split.targets[split.rows[first]] if stratify else np.zeros(len(first), int)

    shuffled = np.argsort(first)[random.permutation(len(first))]
    shuffled = shuffled[np.argsort(labels[shuffled], kind="stable")]
    classes = np.split(shuffled, np.flatnonzero(np.diff(labels[shuffled])) + 1)
    leaves = np.zeros(len(first), bool)
    for groups, quota in zip(
        classes, _shares(np.array([sizes[groups].sum() for groups in classes]), count), strict=True
    ):
        for group in groups[:-1]:  # every class keeps something to train on
            if quota == 0:
                break
            if sizes[group] <= quota:
                leaves[group], quota = True, quota - sizes[group]
    return replace(split, rows=split.rows[~leaves[group_of]]), replace(split, rows=split.rows[leaves[group_of]])


def _shares(sizes: np.ndarray, count: int) -> np.ndarray:
    """`count` in proportion to `sizes`, by largest remainders."""
    shares, remainders = np.divmod(sizes * count, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    return shares
