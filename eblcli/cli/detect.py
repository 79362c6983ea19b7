import io
import itertools
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from eblcli.display.output import note, wants_tables
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    from eblcli.data.images import ImageFile
    from eblcli.detection.pyramid import Levels

LONGEST_STEM = 56  # of a written picture, so that its name fits 255 bytes in any script
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("--model", "model_path", type=options.PATH, envvar="EBL_MODEL", help="Default: EBL_MODEL, or else faces.")
@options.search
@click.option("--threshold", type=options.Number(0, 1), metavar="T", help="The least score. Default: the model's.")
@click.option("--format", type=click.Choice(["table", "json", "csv", "coco"], case_sensitive=False))
@click.option("--draw", type=FOLDER, metavar="DIR", help="Write each image with its boxes.")
@click.option("--crops", type=FOLDER, metavar="DIR", help="Write each object as an image.")
@click.option("--energy-map", type=FOLDER, metavar="DIR", help="Write each image's least energy at every place.")
@options.threads
@options.as_json
def detect(
    images: tuple[str, ...],
    model_path: Path | None,
    scales: int | None,
    min_size: float | None,
    max_size: float | None,
    threshold: float | None,
    format: str | None,
    draw: Path | None,
    crops: Path | None,
    energy_map: Path | None,
    threads: int,
    as_json: bool,
) -> int:
    """Find objects of any size in images.

    IMAGE is a file or a folder. `-` reads paths, one a line, or one image's bytes, from stdin. An image that cannot be
    read is reported, the rest go on, and the exit status is 2.

    \b
    Examples:
      ebl detect photo.jpg --scales 4 --draw out
      find . -name '*.jpg' | ebl detect - --model runs/cars | jq .box
    """
    from eblcli.api import load
    from eblcli.data.queries import STDIN, files_of
    from eblcli.detection.detector import Search
    from eblcli.display import detections
    from eblcli.engine.ranks import launched
    from eblcli.model.file import BUNDLED

    model, ranks = load(model_path or BUNDLED / "faces.safetensors", threads), launched()
    detector, search = model._detector, Search(min_size, max_size, scales, threshold)
    task = detector.model.task
    least = detector.threshold if threshold is None else threshold
    note(f"Model: {model_path or 'faces, the bundled detector'}. Threshold: {least:.4g}.")
    if not task.background:
        note("This model has no background class, so windows are judged by their energy alone. Expect false alarms.")
    outputs = [folder for folder in (draw, crops, energy_map) if folder]
    for folder in outputs if ranks.rank == 0 else ():
        folder.mkdir(parents=True, exist_ok=True)

    writer = detections.DetectionWriter(format or ("table" if wants_tables(as_json) else "json"), task)
    status, last_coverage = 0, ""

    def examine(source: "ImageFile") -> "tuple[ImageFile, detections.Findings] | InputError":
        try:
            if not isinstance(source, bytes) and Path(source).is_dir():
                raise InputError(f"There are no images in {source}.")
            image = detector.open(source)
            size = image.shape[2], image.shape[1]
            levels, energies = (
                detector.levels(size, search),
                detections.EnergyMap(detector, size) if energy_map else None,
            )
        except InputError as error:
            return error
        found = model._find(image, search, energies.add if energies else None)
        return source, detections.Findings(size, _coverage(levels), found, energies.image() if energies else None)

    sources = itertools.chain.from_iterable(files_of(images, cast(io.BufferedReader, sys.stdin.buffer), outputs))
    for result in ranks.map(examine, sources):
        if isinstance(result, InputError):
            note(f"Error: {result}")
            status = result.exit_status
            continue
        source, (size, coverage, found, energies) = result
        name, stem = (STDIN, "stdin") if isinstance(source, bytes) else (str(source), Path(source).stem[:LONGEST_STEM])
        if coverage != last_coverage and (scales or not last_coverage):
            note(f"At {size[0]}×{size[1]}, {(last_coverage := coverage)}")
        records = [{"image": name, **asdict(detection)} for detection in found]
        if energies and energy_map:
            detections.save_new(energies, energy_map, f"{stem}-energy", ".png")
        if draw or crops:
            colored, suffix = (
                detections.in_color(source),
                ".jpg" if name.lower().endswith((".jpg", ".jpeg")) else ".png",
            )
            for number, record in enumerate(records, 1):
                if crops:
                    detections.save_new(detections.crop(colored, record["box"]), crops, f"{stem}-{number}", suffix)
            if draw:
                detections.save_new(detections.draw(colored, records, task.classes), draw, stem, suffix)
        writer.write(name, size, records)
    writer.close()
    return status


def _coverage(levels: "Levels") -> str:
    count, sizes = len(levels.heights), f"from {levels.smallest:.0f} to {levels.largest:.0f} pixels tall"
    if levels.smallest == levels.largest:
        return f"only objects {levels.largest:.0f} pixels tall are covered. --min-size and --max-size set a range."
    if count == 1:
        return f"1 level covers objects {sizes}. --scales {levels.needed} would cover all sizes."
    advice = "would cover all sizes" if count < levels.needed else "is the fewest that covers them"
    return f"{count} levels, {levels.ratio:.2f} apart, cover objects {sizes}. --scales {levels.needed} {advice}."
