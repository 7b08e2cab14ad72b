"""Writes reviews as a COCO set of evidence crops, to retrain on and to judge a swap by."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import shapely
import sqlalchemy as sa
from shapely import MultiPolygon

from ...config.errors import BadInputError
from ...config.progress import Progress
from ...models.datasets.build import SUMMARY_FILE, Options, drafting, holds_files, write_groups
from ...models.datasets.labelled import class_name, files_under
from ...models.datasets.reviews import KIND, REJECTED_PREFIX, crop_name, is_reviews
from ..geometry.polygons import as_multipolygon
from ..raster.previews import decode
from ..store import review_queries
from .evaluation.labels import coco_rings
from .holdout import hold_out, places_of

SIDES = ("train", "test")


@dataclass(frozen=True)
class Summary:
    """The contents of a review dataset's dataset.json."""

    outlines: dict[str, dict[str, int]]  # By class and split.
    photos: dict[str, int]  # By class.
    crops: int
    places: int
    digest: str  # Tells whether the set was edited since.
    kind: str = KIND


@dataclass(frozen=True)
class _Outline:
    finding: review_queries.ReviewedFinding
    label: str
    box: tuple[int, ...]  # Of its crop, in the image.
    in_detail: bool


def write_reviews(
    connection: sa.Connection, out: Path, options: Options, progress: Progress
) -> Summary:
    """Write each reviewed or drawn finding's crop, with its outline. Nothing else is labelled."""
    _require_replaceable(out)
    outlines = _labelled(review_queries.reviewed_findings(connection), options)
    # Unreviewed findings link photos too: a verdict may stand on only some of a defect's findings.
    places = places_of(review_queries.defects_in_reviewed_images(connection))
    labels, photos = defaultdict(Counter[str]), defaultdict(set)
    by_crop = defaultdict(list)  # A change of class gives two findings on one crop.
    for each in outlines:
        labels[places[each.finding.image]][each.label] += 1
        photos[each.label].add(each.finding.image)
        by_crop[each.finding.image, each.box].append(each)
    held_out = hold_out(labels, options.seed)
    sides = {image: "test" if place in held_out else "train" for image, place in places.items()}
    counts = Counter((each.label, sides[each.finding.image]) for each in outlines)
    names, groups = sorted(photos), []

    progress.stage("Writing crops", len(by_crop))
    with drafting(out) as draft:
        for side in SIDES:
            crops = [on_crop for (image, _), on_crop in by_crop.items() if sides[image] == side]
            files = _write_side(connection, draft / side, crops, names, progress)
            groups += [(f"{side}/{file}", places[image]) for file, image in files.items()]
        write_groups(draft, groups)
        summary = Summary(
            outlines={name: {side: counts[name, side] for side in SIDES} for name in names},
            photos={name: len(photos[name]) for name in names},
            crops=len(by_crop),
            places=len(labels),
            digest=_digest(draft),
        )
        (draft / SUMMARY_FILE).write_text(json.dumps(asdict(summary), indent=2) + "\n")
    return summary


def _labelled(findings: list[review_queries.ReviewedFinding], options: Options) -> list[_Outline]:
    if not findings:
        raise BadInputError("Nothing has been reviewed yet: see `soffit serve`")
    known = {class_name(each.defect_class) for each in findings}
    renamed = {options.rename.get(name, name) for name in known}
    if stray := (set(options.rename) - known) | (set(options.only) - renamed):
        raise BadInputError(f"No review is of '{min(stray)}', only of {', '.join(sorted(known))}")
    outlines = []
    for each in findings:
        own = class_name(each.defect_class)
        name = options.rename.get(own, own)
        if not options.only or name in options.only:
            label = REJECTED_PREFIX + name if each.review in ("rejected", "replaced") else name
            # A crack does not show in a reduced crop, and an area does not fit in a detail.
            detail_box = each.detail_box if own == "crack" else None
            outlines.append(_Outline(each, label, tuple(detail_box or each.box), bool(detail_box)))
    return outlines


def _write_side(
    connection: sa.Connection,
    folder: Path,
    crops: Sequence[Sequence[_Outline]],
    names: Sequence[str],
    progress: Progress,
) -> dict[str, int]:
    """Write one split's crops and annotations, and return each file's name with its photo's id."""
    (folder / "images").mkdir(parents=True)
    files, images, annotations = {}, [], []
    for number, on_crop in enumerate(crops, 1):
        first = on_crop[0].finding
        jpeg = review_queries.crop_jpeg(connection, first.id, on_crop[0].in_detail)
        file = f"images/{crop_name(first.image, first.id)}"
        (folder / file).write_bytes(jpeg)
        height, width = decode(jpeg).shape[:2]
        files[file] = first.image
        images.append({"id": number, "file_name": file, "width": width, "height": height})
        for each in on_crop:
            outline = _in_crop(each.finding.outline_px, each.box, (width, height))
            if outline.is_empty:
                continue
            left, top, right, bottom = outline.bounds
            annotation = {
                "id": each.finding.id,
                "image_id": number,
                "category_id": names.index(each.label) + 1,
                "segmentation": [ring.ravel().tolist() for ring in coco_rings(outline)],
                "bbox": [round(value, 1) for value in (left, top, right - left, bottom - top)],
                "area": round(outline.area, 1),
                "iscrowd": 0,
            }
            annotations.append(annotation)
        progress.advance(1)
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    document = {"categories": categories, "images": images, "annotations": annotations}
    (folder / "annotations.json").write_text(json.dumps(document))
    return files


def _in_crop(outline: MultiPolygon, box: Sequence[int], size: tuple[int, int]) -> MultiPolygon:
    corner, scale = np.array(box[:2]), np.divide(size, np.subtract(box[2:], box[:2]))
    moved = shapely.transform(outline, lambda points: (points - corner) * scale)
    return as_multipolygon(shapely.make_valid(moved) & shapely.box(0, 0, *size))


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in files_under(folder):
        if path != folder / SUMMARY_FILE:
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def _require_replaceable(out: Path) -> None:
    """Refuse to overwrite anything but a review dataset that nobody has corrected since."""
    if not holds_files(out):
        return
    if not is_reviews(out):
        raise BadInputError(f"{out} holds other files: give a new folder")
    if json.loads((out / SUMMARY_FILE).read_bytes()).get("digest") != _digest(out):
        raise BadInputError(f"{out} was edited: give a new folder")
