"""Stored findings, and their crops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import islice

import numpy as np
import sqlalchemy as sa
from shapely import MultiLineString, MultiPolygon
from shapely.geometry.base import BaseGeometry
from sqlalchemy.dialects.postgresql import array

from ...schemas import bulk
from ...schemas.records import Grade, GradedFinding, LocatedFinding
from ...schemas.tables import crops, findings
from ...schemas.values import CrackSize, Crop, Finding

_CROPS_AT_ONCE = 100
_CRACK_COLUMNS = [field.name for field in fields(CrackSize)]
_LOCATED = bulk.select(LocatedFinding, findings, crack_px=array(findings.c[*_CRACK_COLUMNS[1:]]))


@dataclass(frozen=True)
class FindingShape:
    """The parts of a finding that are placed on the earth."""

    id: int
    outline_px: MultiPolygon
    line_px: MultiLineString | None
    samples_px: bytes


@dataclass(frozen=True, kw_only=True)
class FindingPlacement:
    """Where a finding is, and its scale."""

    id: int
    method: str
    lon: float | None
    lat: float | None
    height_m: float | None
    error_m: float | None
    gsd_mm: float | None
    mm_per_px: list[float] | None
    scale_error: float | None
    geom: MultiPolygon | None
    line: MultiLineString | None
    sight: BaseGeometry | None
    samples: bytes | None


@dataclass(frozen=True, kw_only=True)
class FindingGrade(Grade):
    """A finding's grade, and what it belongs to."""

    id: int
    asset: int | None
    element: str | None
    member: int | None
    defect: int | None


def add_findings(
    connection: sa.Connection,
    image: int,
    found: Sequence[Finding],
    samples: Iterable[tuple[np.ndarray, float]],
    pictures: Iterable[Crop],
) -> list[int]:
    """Store an image's findings, each with its sample points and crop. Return their ids."""
    ids = bulk.new_ids(connection, findings, len(found))
    rows = [
        {
            "id": key,
            "image": image,
            "defect_class": finding.defect_class,
            "score": finding.score,
            "outline_px": finding.outline,
            "apparent_element": finding.element,
            "apparent_severity": finding.apparent_severity,
            "apparent_material": finding.apparent_material,
            "doubtful": finding.doubtful,
            "from_patches": finding.from_patches,
            "samples_px": points_px.astype("<f4").tobytes(),
            "sample_spacing_px": spacing_px,
            **(vars(finding.crack) if finding.crack else dict.fromkeys(_CRACK_COLUMNS)),
        }
        for key, finding, (points_px, spacing_px) in zip(ids, found, samples, strict=True)
    ]
    bulk.insert(connection, findings, rows)
    cut = (vars(crop) | {"finding": key} for key, crop in zip(ids, pictures, strict=False))
    while page := list(islice(cut, _CROPS_AT_ONCE)):
        connection.execute(crops.insert(), page)
    return ids


def as_scanned(record: LocatedFinding) -> Finding:
    """Return a stored finding as its scan gave it."""
    crack = None if record.line_px is None else CrackSize(record.line_px, *record.crack_px)  # pyright: ignore[reportArgumentType]
    return Finding(
        record.defect_class,
        record.score,
        record.outline_px,
        record.apparent_element,
        record.apparent_severity,
        crack,
        record.apparent_material,
        record.doubtful,
        record.from_patches,
    )


def load_crop(connection: sa.Connection, finding: int) -> Crop:
    """Return a finding's crop."""
    return bulk.read(connection, Crop, bulk.select(Crop, crops).filter_by(finding=finding))[0]


def finding_shapes(connection: sa.Connection, **where: int) -> list[FindingShape]:
    """Return the shapes of an `image`'s findings, or of the one with an `id`."""
    query = bulk.select(FindingShape, findings).filter_by(**where)
    return bulk.read(connection, FindingShape, query)


def located_findings(connection: sa.Connection, **where: object) -> list[LocatedFinding]:
    """Return the findings whose columns have these values, in the order of their ids."""
    query = _LOCATED.where(*(findings.c[name] == value for name, value in where.items()))
    return bulk.read(connection, LocatedFinding, query.order_by(findings.c.id))


def graded_findings(connection: sa.Connection, asset: int) -> list[GradedFinding]:
    """Return an asset's findings, image by image."""
    query = bulk.select(GradedFinding, findings).filter_by(asset=asset)
    return bulk.read(connection, GradedFinding, query.order_by(findings.c.image, findings.c.id))


def update_findings(
    connection: sa.Connection, changes: Sequence[FindingPlacement] | Sequence[FindingGrade]
) -> None:
    """Store findings' new places, or their new grades."""
    bulk.update(connection, findings, [vars(each) for each in changes])
