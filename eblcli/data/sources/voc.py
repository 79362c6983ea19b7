"""Pascal VOC: an XML file for each image. The LabelMe web tool writes the same, with outlines in place of boxes."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ..formats.xml_files import number_from, read_xml, text_at
from ..pictures.collection import Box
from ..selection import Selection
from .entries import Entry, size_from


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    annotation = read_xml(file)
    if annotation.tag == "annotation":
        objects = [element for element in annotation.findall("object") if text_at(element, "deleted") != "1"]
        size = size_from(*_numbers(annotation, "size/width", "size/height"))
        size = size or size_from(*_numbers(annotation, "imagesize/ncols", "imagesize/nrows"))
        yield Entry([text_at(annotation, "filename")], list(map(_box, objects)), size)


def _box(element: Element) -> Box:
    name = text_at(element, "name")
    if element.find("bndbox") is not None:
        box = _upright(name, element, "bndbox").turned(_rotation(element))
    elif element.find("segm/box") is not None:  # LabelMe's box round a mask
        box = _upright(name, element, "segm/box")
    elif element.find("robndbox") is not None:  # roLabelImg's centre, sizes and angle
        x, y, width, height, angle = _numbers(element, *(f"robndbox/{key}" for key in ("cx", "cy", "w", "h", "angle")))
        box = Box(name, x - width / 2, y - height / 2, width, height).turned(math.degrees(angle))
    else:
        box = Box.around(name, (_numbers(point, "x", "y") for point in element.iterfind("polygon/pt")))
    return box._replace(difficult=text_at(element, "difficult").lower() in ("1", "true"))


def _upright(name: str, element: Element, path: str) -> Box:
    """VOC counts from 1 and includes both ends. Files that count from 0 then overhang by a pixel, which is clipped."""
    left, top, right, bottom = _numbers(element, *(f"{path}/{key}" for key in ("xmin", "ymin", "xmax", "ymax")))
    as_written = Box(name, left, top, right - left, bottom - top)
    if as_written.defect():  # equal corners are a stray click, and not a box of one pixel
        return as_written
    return Box(name, left - 1, top - 1, right - left + 1, bottom - top + 1)


def _rotation(element: Element) -> float:
    """CVAT writes the box before it was turned, and the degrees among its attributes."""
    for attribute in element.iterfind("attributes/attribute"):
        if text_at(attribute, "name") == "rotation" and math.isfinite(degrees := _numbers(attribute, "value")[0]):
            return degrees
    return 0


def _numbers(element: Element, *paths: str) -> list[float]:
    return [number_from(element.findtext(path)) for path in paths]
