"""dlib's imglab: one XML file for many images."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ..formats.xml_files import number_from, read_xml, text_at
from ..pictures.collection import Box
from ..selection import Selection
from .entries import UNNAMED_CLASS, Entry


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    for image in read_xml(file).iterfind("images/image"):
        yield Entry([image.attrib["file"]], list(map(_box, image.iterfind("box"))))


def _box(element: Element) -> Box:
    x, y, width, height = (number_from(element.get(key)) for key in ("left", "top", "width", "height"))
    is_ignored = element.get("ignore") == "1"
    is_difficult = is_ignored or element.get("difficult") == "1"
    return Box(text_at(element, "label") or UNNAMED_CLASS, x, y, width, height, is_difficult, is_crowd=is_ignored)
