"""Renames and chooses the classes of pictures and their boxes."""

from ..fields import BoxesField, ClassField, ClassSetField, Fields, ValuesField
from ..names import class_order
from ..selection import Selection
from .collection import Collection, Picture

BACKGROUND = "background"


def relabelled(collection: Collection, choice: Selection) -> tuple[list[Picture], Fields]:
    """Renames and chooses classes first, which spares decoding the rest. The fields lack the input."""
    pictures = collection.pictures
    if choice.patches:
        return [Picture(picture.path, picture.split) for picture in pictures], Fields()
    if collection.are_values:
        return pictures, Fields(label=ValuesField(count=1))
    used = {name for picture in pictures for name in picture.labels or [picture.label] if name}
    if used and choice.task == "regression":
        raise choice.error("folders and file names give classes. For values, list the images in a CSV file.", "task")
    used |= {box.label for picture in pictures for box in picture.boxes or () if not box.is_crowd}
    classes, numbers = choice.chosen([name for name in collection.classes if name in used] or class_order(used))
    renamed: dict[str | None, str] = {name: classes[number] for name, number in numbers.items()}
    if collection.has_class_sets and classes:
        for picture in pictures:  # one that loses all its classes stays, to show what they are not
            picture.labels = tuple(renamed[name] for name in picture.labels or () if name in renamed)
        return pictures, Fields(label=ClassSetField(classes=classes))
    if not collection.has_boxes:
        named = choice.background or (BACKGROUND if choice.scenes else None)
        for picture in pictures:
            picture.label = renamed.get(picture.label)
            picture.boxes = [] if named and picture.label == named else None  # a scene with no objects
        label = ClassField(classes=classes, background=named if named in classes else None) if classes else None
        return [picture for picture in pictures if picture.label or not used], Fields(label=label)

    for picture in pictures:
        picture.boxes = [box._replace(label=renamed.get(box.label, "")) for box in picture.boxes or ()]
        flawed = (box for box in picture.flawed_boxes if box.label in renamed)
        picture.flawed_boxes = tuple(box._replace(label=renamed[box.label]) for box in flawed)
    background = (choice.background or BACKGROUND) if choice.negatives and not choice.takes_whole_scenes else None
    classes += [background] if background and background not in classes else []
    ids = {
        name: collection.category_ids[name] for name in classes if isinstance(collection.category_ids.get(name), int)
    }
    kind = ClassSetField if choice.takes_whole_scenes else ClassField
    return pictures, Fields(
        label=kind(classes=classes, background=background) if classes else None,
        boxes=BoxesField(context=choice.context, category_ids=ids or None),
    )
