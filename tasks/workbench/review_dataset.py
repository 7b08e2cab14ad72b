"""Writes reviews as a COCO set of evidence crops, to retrain on and to judge a swap by."""

import csv
import hashlib
import json
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import sqlalchemy as sa
from shapely import MultiPolygon

from ...config.errors import BadInputError
from ...config.progress import Progress
from ...models.datasets.build import SUMMARY_FILE, Options
from ...models.datasets.labelled import class_name, files_under
from ...models.datasets.reviews import KIND, REJECTED_PREFIX, crop_name, is_reviews
from ...schemas.tables import crops, findings
from ..geometry.polygons import as_multipolygon, without_holes
from ..raster.previews import decode
from .places import hold_out, places_of

SIDES = ("train", "test")
_JUDGED = findings.c.review.is_not(None) | findings.c.added


@dataclass(frozen=True)
class Summary:
    """What dataset.json holds."""

    outlines: dict[str, dict[str, int]]  # By class and split.
    photos: dict[str, int]  # By class.
    crops: int
    places: int
    digest: str  # Tells whether the set was edited since.
    kind: str = KIND


@dataclass(frozen=True)
class _Reviewed:
    id: int
    image: int
    label: str
    box: tuple[int, ...]  # Of its crop, in the image.
    in_detail: bool


def write_reviews(
    connection: sa.Connection, out: Path, options: Options, progress: Progress
) -> Summary:
    """Write each reviewed or drawn finding's crop, with its outline. Nothing else is labelled."""
    _require_replaceable(out)
    reviewed = _reviewed(connection, options)
    judged_images = sa.select(findings.c.image).where(_JUDGED)
    # Unreviewed findings too: a verdict may stand on only some of a defect's findings.
    shown = sa.select(findings.c.image, findings.c.defect).where(
        findings.c.image.in_(judged_images)
    )
    places = places_of([(image, defect) for image, defect in connection.execute(shown.distinct())])
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    by_crop = defaultdict(list)  # A change of class gives two findings on one crop.
    for each in reviewed:
        labels[places[each.image]][each.label] += 1
        by_crop[each.image, each.box].append(each)
    held = hold_out(labels, options.seed)
    sides = {image: "test" if place in held else "train" for image, place in places.items()}

    out.parent.mkdir(parents=True, exist_ok=True)
    progress.stage("Writing crops", len(by_crop))
    with tempfile.TemporaryDirectory(prefix=".soffit-", dir=out.parent) as scratch:
        draft, names, groups = Path(scratch) / "dataset", sorted({r.label for r in reviewed}), []
        for side in SIDES:
            chosen = [each for each in by_crop.values() if sides[each[0].image] == side]
            files = _write_side(connection, draft / side, chosen, names, progress)
            groups += [(f"{side}/{file}", places[image]) for file, image in files.items()]
        with (draft / "groups.csv").open("w", encoding="utf-8", newline="") as table:
            csv.writer(table).writerows([("file", "group"), *groups])
        counts = Counter((each.label, sides[each.image]) for each in reviewed)
        summary = Summary(
            outlines={name: {side: counts[name, side] for side in SIDES} for name in names},
            photos={name: len({r.image for r in reviewed if r.label == name}) for name in names},
            crops=len(by_crop),
            places=len(labels),
            digest=_digest(draft),
        )
        (draft / SUMMARY_FILE).write_text(json.dumps(asdict(summary), indent=2) + "\n")
        shutil.rmtree(out, ignore_errors=True)
        draft.rename(out)
    return summary


def _reviewed(connection: sa.Connection, options: Options) -> list[_Reviewed]:
    columns = *findings.c["id", "image", "defect_class", "review"], *crops.c["box", "detail_box"]
    query = sa.select(*columns).join(crops).where(_JUDGED).order_by(findings.c.id)
    if not (rows := connection.execute(query).all()):
        raise BadInputError("Nothing has been reviewed yet: see `soffit serve`")
    known = {class_name(row.defect_class) for row in rows}
    if stray := (set(options.rename) - known) | (
        set(options.only) - {options.rename.get(name, name) for name in known}
    ):
        raise BadInputError(f"No review is of '{min(stray)}', only of {', '.join(sorted(known))}")
    reviewed = []
    for row in rows:
        name = options.rename.get(own := class_name(row.defect_class), own)
        if not options.only or name in options.only:
            label = REJECTED_PREFIX + name if row.review in ("rejected", "replaced") else name
            # A crack does not show in a reduced crop, and an area does not fit in a detail.
            in_detail = own == "crack" and row.detail_box is not None
            box = tuple((in_detail and row.detail_box) or row.box)
            reviewed.append(_Reviewed(row.id, row.image, label, box, in_detail))
    return reviewed


def _write_side(
    connection: sa.Connection,
    folder: Path,
    by_crop: Sequence[Sequence[_Reviewed]],
    names: Sequence[str],
    progress: Progress,
) -> dict[str, int]:
    """Return each file's name, with its photo."""
    (folder / "images").mkdir(parents=True)
    files, images, annotations = {}, [], []
    for number, on_crop in enumerate(by_crop, 1):
        first = on_crop[0]
        column = crops.c.detail if first.in_detail else crops.c.jpeg
        jpeg = connection.execute(sa.select(column).where(crops.c.finding == first.id)).scalar_one()
        file = f"images/{crop_name(first.image, first.id)}"
        (folder / file).write_bytes(jpeg)
        height, width = decode(jpeg).shape[:2]
        files[file] = first.image
        images.append({"id": number, "file_name": file, "width": width, "height": height})
        for each in on_crop:
            query = sa.select(findings.c.outline_px).where(findings.c.id == each.id)
            outline = _in_crop(connection.execute(query).scalar_one(), each.box, (width, height))
            ids = {"id": each.id, "image_id": number, "category_id": names.index(each.label) + 1}
            annotations += [] if outline.is_empty else [ids | _shape_fields(outline)]
        progress.advance(1)
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    document = {"categories": categories, "images": images, "annotations": annotations}
    (folder / "annotations.json").write_text(json.dumps(document))
    return files


def _in_crop(outline: MultiPolygon, box: Sequence[int], size: tuple[int, int]) -> MultiPolygon:
    corner, scale = np.array(box[:2]), np.divide(size, np.subtract(box[2:], box[:2]))
    moved = shapely.transform(outline, lambda points: (points - corner) * scale)
    return as_multipolygon(shapely.make_valid(moved) & shapely.box(0, 0, *size))


def _shape_fields(outline: MultiPolygon) -> dict[str, Any]:
    left, top, right, bottom = outline.bounds
    pieces = (piece for polygon in outline.geoms for piece in without_holes(polygon))
    return {
        "segmentation": [shapely.get_coordinates(p)[:-1].round(1).ravel().tolist() for p in pieces],
        "bbox": [round(value, 1) for value in (left, top, right - left, bottom - top)],
        "area": round(outline.area, 1),
        "iscrowd": 0,
    }


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in files_under(folder):
        if path != folder / SUMMARY_FILE:
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def _require_replaceable(out: Path) -> None:
    """Only what this wrote is overwritten, and not once someone has corrected it."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not is_reviews(out):
        raise BadInputError(f"{out} holds other files: give a new folder")
    if json.loads((out / SUMMARY_FILE).read_bytes()).get("digest") != _digest(out):
        raise BadInputError(f"{out} was edited: give a new folder")
