"""Public datasets, downloaded once into the cache. `datasets/README.md` credits them and cites the checksums."""

import os
import tarfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

from eblcli import progress
from eblcli.errors import EblError, InputError
from eblcli.files import FULL_DISK, cache_folder, write_atomically

from .dataset import Dataset, Description
from .fields import ClassField, Fields, PictureField
from .fitting import Input
from .pictures.images import COLORS
from .preparation import Preparation
from .selection import Selection, Skips
from .sources import cifar
from .sources.arrays import NORB_CLASSES
from .sources.recognize import read_source

Name = Literal["mnist", "fashion_mnist", "cifar10", "norb"]
IDX = [f"{split}-{part}-ubyte.gz" for split in ("train", "t10k") for part in ("images-idx3", "labels-idx1")]
NORB_TRAIN, NORB_TEST = "smallnorb-5x46789x9x18x6x2x96x96-training", "smallnorb-5x01235x9x18x6x2x96x96-testing"


@dataclass(frozen=True)
class Published:
    addresses: list[str]  # the publisher's first
    files: dict[str, str]  # each with its MD5
    shape: tuple[int, ...]
    classes: list[str]
    counts: dict[str, int]

    @property
    def description(self) -> Description:
        fields = Fields(input=PictureField(shape=self.shape), label=ClassField(classes=self.classes))
        return Description(fields, Preparation(color=COLORS.get(self.shape[0])))


def _idx(*checksums: str) -> dict[str, str]:
    return dict(zip(IDX, checksums, strict=True))


CATALOG = {
    "mnist": Published(
        ["http://yann.lecun.com/exdb/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/"],
        _idx(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
        (1, 28, 28),
        list("0123456789"),
        {"train": 60_000, "test": 10_000},
    ),
    "fashion_mnist": Published(
        [
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/",
        ],
        _idx(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        (1, 28, 28),
        ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"],
        {"train": 60_000, "test": 10_000},
    ),
    "cifar10": Published(
        [
            "https://www.cs.toronto.edu/~kriz/",
            "https://mindspore-website.obs.cn-north-4.myhuaweicloud.com/notebook/datasets/",
        ],
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        (3, 32, 32),
        ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"],
        {"train": 50_000, "test": 10_000},
    ),
    "norb": Published(
        ["https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/", "https://cs.nyu.edu/~yann/data/norb-v1.0-small/"],
        {
            f"{NORB_TRAIN}-dat.mat.gz": "66054832f9accfe74a0f4c36a75bc0a2",
            f"{NORB_TRAIN}-cat.mat.gz": "23c8b86101fbf0904a000b43d3ed2fd9",
            f"{NORB_TEST}-dat.mat.gz": "e4ad715691ed5a3a5f138751a4ceb071",
            f"{NORB_TEST}-cat.mat.gz": "5aa791cd7e6016cf957ce9bdb93b8603",
        },
        (2, 96, 96),
        NORB_CLASSES[:5],
        {"train": 24_300, "test": 24_300},
    ),
}


def folder_of(name: str) -> Path:
    return cache_folder() / "datasets" / name.replace("_", "-")


def fetch(name: str) -> Dataset:
    """Files that are already in place, also by hand, are checked by their headers and counts."""
    published, folder = CATALOG[name], folder_of(name)
    folder.mkdir(parents=True, exist_ok=True)
    for file in published.files:
        if not (folder / file).exists() and not (folder / file.removesuffix(".gz")).exists():
            _download(published, file, folder)
        if file.endswith(".tar.gz") and not (folder / "unpacked").exists():
            _unpack(folder / file)

    dataset = read_source(folder, Selection(task="classification"), Input(), Skips(strict=True))
    assert isinstance(dataset, Dataset)
    found = dataset.description.shape, len(dataset.fields.classes), {k: len(v) for k, v in dataset.splits.items()}
    if found != (published.shape, len(published.classes), published.counts):
        raise InputError(
            f"{folder} should hold {published.counts} samples, but has {found[2]} of {list(found[0])}. Empty it."
        )
    return replace(dataset, fields=published.description.fields)


class _DownloadError(Exception):
    """One address failed, so the next is worth a try."""


def _download(published: Published, file: str, folder: Path) -> None:
    mirror, reasons = os.environ.get("EBL_MIRROR"), []
    for address in [f"{mirror.rstrip('/')}/"] if mirror else published.addresses:
        try:
            write_atomically(folder / file, partial(_receive, address, file, published.files[file]))
            return
        except _DownloadError as error:
            reasons.append(f"from {address}, {error}")
    missing = [name for name in published.files if not (folder / name).exists()]
    wanted = "".join(f"\n  {' or '.join(address + name for address in published.addresses)}" for name in missing)
    raise EblError(f"Cannot download {file}: {'; '.join(reasons)}. Put these files in {folder}, and try again:{wanted}")


def _receive(address: str, file: str, checksum: str, target: BinaryIO) -> None:
    import pooch

    try:
        with ExitStack() as meters:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(file, meters), timeout=20, chunk_size=1 << 16)
            downloader(address + file, target, None)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            raise  # the disk is at fault, and not the address
        raise _DownloadError(type(error).__name__) from None
    target.flush()
    if pooch.file_hash(target.name, "md5") != checksum:
        raise _DownloadError("its checksum is wrong")


class _Bar:
    """What pooch expects of a progress bar."""

    def __init__(self, file: str, meters: ExitStack) -> None:
        self.total, self._file, self._meters = 0, file, meters
        self._advance: progress.Advance | None = None

    def update(self, amount: int) -> None:
        self._advance = self._advance or self._meters.enter_context(progress.meter(self._file, self.total))
        self._advance(amount)

    def reset(self, *_: Any) -> None:
        self._advance = lambda _: None

    close = reset


def _unpack(archive: Path) -> None:
    """Only the members that we expect, by their bare names."""
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = Path(member.name).name
                if (cifar.BATCH.fullmatch(name) or name == "batches.meta.txt") and (
                    file := members.extractfile(member)
                ):
                    write_atomically(archive.with_name(name), file.read())
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive} is damaged: {error}. Delete it, and try again.") from None
    archive.with_name("unpacked").touch()
