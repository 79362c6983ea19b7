"""The results of `ebl detect`, as text."""

import json
from collections import Counter
from typing import Any

from eblcli.data.fields import Fields
from eblcli.data.pictures.opening import Still
from eblcli.display.output import flush_results, write_csv, write_json, write_table
from eblcli.display.predictions import name_with_frame

from .detection import Detection


class CountWriter:
    """Writes one record for each image, also for an empty one. Every class has a count."""

    def __init__(self, format: str, fields: Fields) -> None:
        self._format, self._classes = format, [name for name in fields.classes if name != fields.background]
        self._rows: list[list[Any]] = []
        if format == "csv":
            write_csv(["image", "boxes", *self._classes])

    def write(self, still: Still, size: tuple[int, int], found: list[Detection]) -> None:
        counts = dict.fromkeys(self._classes, 0) | Counter(one.label for one in found)
        row = [name_with_frame(still.name, still.frame), len(found), *counts.values()]
        if self._format == "json":
            boxes = [{"label": one.label, "score": one.score, "box": one.box} for one in found]
            frame = {} if still.frame is None else {"frame": still.frame}
            write_json({"image": still.name, **frame, "boxes": boxes, "counts": counts})
        elif self._format == "csv":
            write_csv(row)
            flush_results()
        else:
            self._rows.append([*row[:2], ", ".join(f"{count} {name}" for name, count in counts.items() if count)])

    def close(self) -> None:
        if self._rows:
            write_table(["image", "boxes", "counts"], self._rows)


class DetectionWriter:
    """COCO is one document, so it is written at the end. The other formats answer each image as it comes."""

    def __init__(self, format: str, fields: Fields) -> None:
        self._format, known = format, (fields.boxes and fields.boxes.category_ids) or {}
        others = [name for name in fields.classes if name != fields.background and name not in known]
        self._ids = known | {name: number for number, name in enumerate(others, max(known.values(), default=0) + 1)}
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        if format == "csv":
            write_csv(["image", "label", "score", "x", "y", "width", "height"])

    def write(self, still: Still, size: tuple[int, int], found: list[Detection]) -> None:
        name, frame = name_with_frame(still.name, still.frame), {} if still.frame is None else {"frame": still.frame}
        records: list[dict[str, Any]] = [
            {"image": still.name, **frame, "label": one.label, "score": one.score, "box": one.box} for one in found
        ]
        if self._format == "coco":
            image = {"id": len(self._images) + 1, "file_name": still.name, "width": size[0], "height": size[1]}
            self._images.append(image | frame)
        if self._format == "table":
            rows = [[r["label"], f"{r['score']:.4f}", *(f"{value:.0f}" for value in r["box"])] for r in records]
            write_table(["label", "score", "x", "y", "width", "height"], rows or [["nothing found"]], title=name)
        for record in records:
            if self._format == "json":
                write_json(record, flush=False)
            elif self._format == "csv":
                write_csv([name, record["label"], record["score"], *record["box"]])
            elif self._format == "coco":
                box, ids = record["box"], {"id": len(self._annotations) + 1, "image_id": len(self._images)}
                details = {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0, "score": record["score"]}
                self._annotations.append(ids | {"category_id": self._ids[record["label"]]} | details)
        flush_results()

    def close(self) -> None:
        if self._format == "coco":
            categories = [{"id": number, "name": name} for name, number in self._ids.items()]
            whole = {"info": {}, "images": self._images, "annotations": self._annotations, "categories": categories}
            print(json.dumps(whole))
