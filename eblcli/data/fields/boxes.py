"""The type of the boxes round objects."""

from .base import Declaration


class BoxesField(Declaration):
    """Boxes belong to whole pictures, which `Dataset.scenes` holds. The samples are crops round them and beside them.

    So this field has no array, and a built dataset stores it as a COCO file for each split.
    """

    name = "boxes"

    context: float  # the margin on each side of a crop, as a share of its box
    category_ids: dict[str, int] | None = None  # of the classes, in a COCO source
