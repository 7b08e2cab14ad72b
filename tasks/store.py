"""Images and findings, to and from their rows."""

from dataclasses import asdict, fields, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter
from shapely import MultiPolygon
from sqlalchemy.dialects.postgresql import insert

from ..schemas import bulk
from ..schemas.tables import assets, files, findings, images, landmarks, sightings
from ..schemas.values import CrackSize, Finding, ImageFacts, Outcome, Stated
from .discover import SourceFile
from .measure.samples import samples_of
from .overlap.landmarks import Landmarks

_FACTS = TypeAdapter(ImageFacts)
_CRACK_COLUMNS = [field.name for field in fields(CrackSize)]


def find_image(connection: sa.Connection, sha256: str) -> int | None:
    return connection.scalar(sa.select(images.c.id).where(images.c.sha256 == sha256))


def add_image(
    connection: sa.Connection,
    key: tuple[str, str],
    file: SourceFile,
    stated: Stated,
    facts: ImageFacts,
    valid_px: MultiPolygon,
    found: list[Finding],
    marks: Landmarks | None,
) -> int:
    """Store an image under its (content hash, bundle), unless a twin got there first."""
    row = {f"stated_{name}": value for name, value in asdict(stated).items()} | {
        "sha256": key[0],
        "bundle": key[1],
        "facts": _FACTS.dump_python(facts, mode="json"),
        "valid_px": valid_px,
        "file_date": file.modified_on,
    }
    image = connection.scalar(
        insert(images).values(row).on_conflict_do_nothing().returning(images.c.id)
    )
    if image is None:
        return connection.execute(
            sa.select(images.c.id).filter_by(sha256=key[0], bundle=key[1])
        ).scalar_one()
    bulk.insert(connection, findings, [_finding_row(image, finding) for finding in found])
    if marks:
        connection.execute(landmarks.insert().values(image=image, **vars(marks)))
    return image


def _finding_row(image: int, finding: Finding) -> dict[str, Any]:
    samples_px, spacing_px = samples_of(finding)
    return {
        "samples_px": samples_px.astype("<f4").tobytes(),
        "sample_spacing_px": spacing_px,
        "image": image,
        "defect_class": finding.defect_class,
        "score": finding.score,
        "outline_px": finding.outline,
        "apparent_element": finding.element,
        "apparent_severity": finding.apparent_severity,
        **(vars(finding.crack) if finding.crack else dict.fromkeys(_CRACK_COLUMNS)),
    }


def finding_from(row: sa.Row[Any]) -> Finding:
    sizes = [getattr(row, name) for name in _CRACK_COLUMNS]
    crack = None if row.line_px is None else CrackSize(*sizes)
    return Finding(
        row.defect_class,
        row.score,
        row.outline_px,
        row.apparent_element,
        row.apparent_severity,
        crack,
    )


def facts_from(row: sa.Row[Any]) -> tuple[ImageFacts, Stated]:
    stated = Stated(*(getattr(row, f"stated_{field.name}") for field in fields(Stated)))
    return _FACTS.validate_python(row.facts), stated


def stated_before(
    connection: sa.Connection, file_id: int, facts: ImageFacts, now: Stated
) -> Stated:
    """`now`, filled out with what was said of the file's last version, if the same shot."""
    row = connection.execute(sa.select(images).join(files).where(files.c.id == file_id)).first()
    if row is None:
        return now
    earlier, stated = facts_from(row)
    if (earlier.captured_on, earlier.camera) != (facts.captured_on, facts.camera):
        return now
    if now.distance_m:
        stated = replace(stated, gsd_mm=None)
    return replace(stated, **{name: value for name, value in asdict(now).items() if value})


def link_file(connection: sa.Connection, file_id: int, image: int) -> Outcome:
    """Say that a file holds `image`, in place of whatever it held before."""
    before = connection.scalar(sa.select(files.c.image).where(files.c.id == file_id))
    original = connection.scalar(
        sa.select(files.c.uri).where(
            files.c.image == image, files.c.id != file_id, files.c.outcome == Outcome.DONE
        )
    )
    outcome = Outcome.DUPLICATE if original else Outcome.DONE
    values = {"image": image, "outcome": outcome, "reason": original and f"The same as {original}"}
    connection.execute(files.update().where(files.c.id == file_id).values(values))
    if before not in (None, image):
        _release(connection, before)
    return outcome


def _release(connection: sa.Connection, image: int) -> None:
    """An image lasts while any file holds it."""
    holders = connection.execute(
        sa.select(files).where(files.c.image == image).order_by("id")
    ).all()
    if not holders:
        mark_assets_stale(connection, image)
        connection.execute(images.delete().where(images.c.id == image))
    elif all(holder.outcome == Outcome.DUPLICATE for holder in holders):
        for holder in holders:
            link_file(connection, holder.id, image)


def mark_assets_stale(connection: sa.Connection, image: int) -> None:
    shown = sa.select(sightings.c.asset).where(sightings.c.image == image)
    connection.execute(assets.update().where(assets.c.id.in_(shown)).values(stale=True))
