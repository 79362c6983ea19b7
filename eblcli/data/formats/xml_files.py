"""XML label files, read without expanding entities."""

import math
from pathlib import Path
from xml.etree import ElementTree

from eblcli.errors import InputError

MAX_BYTES = 20_000_000


def read_xml(file: Path) -> ElementTree.Element:
    """The root element. All tags are in lower case, and without their namespaces."""
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over the limit of {MAX_BYTES // 10**6} MB.")
    content = file.read_bytes()
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise InputError(f"{file} defines XML entities, which labels do not need and ebl does not expand.")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file} is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def text_at(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def number_from(text: str | None) -> float:
    """NaN if the text is no finite number."""
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
