"""CVAT's own format for images: one XML file for many."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from eblcli.errors import InputError

from ..formats.xml_files import number_from, read_xml
from ..names import split_named_in
from ..pictures.collection import Box
from ..selection import Selection
from .entries import Entry, size_from, without_keypoints


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    root = read_xml(file)
    if root.find("track") is not None:
        raise InputError(f"{file} has CVAT's tracks for video. Export it as CVAT for images, COCO or YOLO.")
    for image in root.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        boxes = [box for shape in image if shape.tag != "tag" for box in _boxes(shape)]
        tags = [tag.attrib["label"] for tag in image.iterfind("tag")]
        size = size_from(image.get("width"), image.get("height"))
        names = [f"{subset}/{name}", name] if subset else [name]
        yield Entry(names, without_keypoints(boxes), size, tags, split_named_in(subset))


def _boxes(shape: Element) -> list[Box]:
    """One box, unless the shape is a set of separate points."""

    def numbers(*keys: str) -> list[float]:
        return [number_from(shape.get(key)) for key in keys]

    label, degrees = shape.get("label", ""), float(shape.get("rotation", 0))
    if shape.tag in ("box", "cuboid") and "xtl" in shape.attrib:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        return [Box(label, left, top, right - left, bottom - top).turned(degrees)]
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return [Box.of_ellipse(label, x, y, (across, down), degrees)]
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return [Box(label, x, y, width, height)]
    pairs = [pair for part in shape.iter() for pair in part.get("points", "").split(";") if pair]
    points = [list(map(float, pair.split(","))) for pair in pairs]
    return [Box.around(label, [point]) for point in points] if shape.tag == "points" else [Box.around(label, points)]
