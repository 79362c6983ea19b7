import itertools
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from eblcli.config.command_line import Number
from eblcli.display.output import note, outlive_reader, wants_tables
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    from PIL.Image import Image

    from eblcli.api import Detection
    from eblcli.data.pictures.opening import Still
    from eblcli.tasks.detect.detector import Detector, Search

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("--model", "model_path", type=options.PATH, envvar="EBL_MODEL", help="Default: EBL_MODEL, or else faces.")
@options.search
@click.option("--threshold", type=Number(0, 1), metavar="T", help="The least score. Default: the model's.")
@click.option("--format", type=click.Choice(["table", "json", "csv", "coco", "yolo"], case_sensitive=False))
@click.option(
    "--out", type=FOLDER, metavar="DIR", help="For --format yolo: the folder for the images and their labels."
)
@click.option("--per-image", is_flag=True, help="Give one record for each image, with the count of each class.")
@click.option("--draw", type=FOLDER, metavar="DIR", help="Write each image or video with its boxes.")
@click.option("--crops", type=FOLDER, metavar="DIR", help="Write each object as an image.")
@click.option("--energy-map", type=FOLDER, metavar="DIR", help="Write each image's least energy at every place.")
@click.option("--continuous", is_flag=True, help="Label all of a sound, and not only what rises above its noise.")
@options.force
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
    out: Path | None,
    per_image: bool,
    draw: Path | None,
    crops: Path | None,
    energy_map: Path | None,
    continuous: bool,
    force: bool,
    threads: int,
    as_json: bool,
) -> int:
    """Find objects of any size in images and videos, or events in recordings.

    IMAGE is a file or a folder. `-` reads paths, one a line, or the bytes of images, from stdin. Every frame of a file
    is searched. An image that cannot be read is reported, the rest go on, and the exit status is 2. A picture whose
    name is taken is written as NAME-2, unless --force is given.

    \b
    Examples:
      ebl detect photo.jpg --scales 4 --draw out
      find . -name '*.jpg' | ebl detect - --model runs/cars | jq .box
      ebl detect street.mp4 --model runs/cars --per-image --draw out
      ebl detect new-photos --model runs/cars --format yolo --out to-correct
      ebl detect meeting.wav --model runs/words
    """
    from eblcli.data.queries import files_of
    from eblcli.engine.ranks import launched
    from eblcli.model import file
    from eblcli.tasks.detect.detector import Search
    from eblcli.tasks.detect.kinds import detector_of
    from eblcli.tasks.detect.pictures import PictureWriter
    from eblcli.tasks.detect.writer import CountWriter, DetectionWriter
    from eblcli.tasks.detect.yolo_folder import YoloFolder

    if (format == "yolo") != bool(out):
        raise InputError("--format yolo and --out DIR go together. The other formats are written to stdout.")
    if per_image and format == "coco":
        raise InputError("A COCO file lists every image already. Leave out --per-image, or choose json or csv.")
    model, ranks = file.load(model_path or file.BUNDLED / "faces.safetensors").model, launched()
    model.weights.flags.writeable = False  # so that they are packed only once
    if model.net.input.sample_type == "signal":
        from .detect_events import detect_events

        if scales or min_size or max_size or out or per_image or draw or crops or energy_map or format == "coco":
            raise InputError("Events go only with --threshold, --continuous, and --format table, json or csv.")
        shown = format or ("table" if wants_tables(as_json) else "json")
        return detect_events(model, images, threshold, continuous, shown, threads) if ranks.rank == 0 else 0
    if continuous:
        raise InputError("--continuous is for sounds, and this model takes none.")
    detector, search = detector_of(model, threads), Search(min_size, max_size, scales, threshold)
    min_score = detector.threshold if threshold is None else threshold
    note(f"Model: {model_path or 'faces, the bundled detector'}. Threshold: {min_score:.4g}.")
    if model.answer and not model.fields.background:
        note("This model has no background class, so windows are judged by their energy alone. Expect false alarms.")
    outputs = [folder for folder in (draw, crops, energy_map, out) if folder]
    if outputs:
        outlive_reader()
    for folder in outputs if ranks.rank == 0 else ():
        folder.mkdir(parents=True, exist_ok=True)

    shown = format if format and not out else "table" if wants_tables(as_json) else "json"
    writer = (CountWriter if per_image else DetectionWriter)(shown, model.fields)
    labels = YoloFolder(out, model, force) if out and ranks.rank == 0 else None
    status, last_coverage = 0, ""
    sources = itertools.chain.from_iterable(files_of(images, options.stdin(), outputs))
    with closing(PictureWriter(model, force, images)) as pictures:
        for result in ranks.map(lambda source: _examine(source, detector, search, bool(energy_map)), sources):
            try:
                if isinstance(result, InputError):
                    raise result
                source, size, coverage, found, energies = result
                if labels:
                    labels.write(source, size, found)
            except InputError as error:
                note(f"Error: {error}")
                status = error.exit_status
                continue
            if coverage != last_coverage and (scales or not last_coverage):
                note(f"At {size[0]}×{size[1]}, {coverage}")
                last_coverage = coverage
            if energies and energy_map:
                pictures.save_energy_map(source, energies, energy_map)
            if draw or crops:
                pictures.save_objects(source, found, draw, crops)
            writer.write(source, size, found)
    writer.close()
    return status


class _Findings(NamedTuple):
    source: "Still"
    size: tuple[int, int]
    coverage: str
    detections: list["Detection"]
    energy_map: "Image | None"


def _examine(source: "Still", detector: "Detector", search: "Search", with_map: bool) -> _Findings | InputError:
    """Any rank may do it. An error is returned, so that the leader reports it in its turn."""
    from eblcli.tasks.detect.detection import detections_of
    from eblcli.tasks.detect.pictures import EnergyMap

    try:
        if not isinstance(source.file, bytes) and Path(source.file).is_dir():
            raise InputError(f"There are no images in {source.name}.")
        image = detector.open(source)
        size = image.shape[2], image.shape[1]
        coverage = detector.coverage(size, search)
    except InputError as error:
        return error
    energies = EnergyMap(size) if with_map else None
    found = detector.detect(image, search, energies.add if energies else None)
    detections = detections_of(found, detector.model.fields.classes, source.frame)
    return _Findings(source, size, coverage, detections, energies.image() if energies else None)
