"""Images and findings, to and from their rows."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter
from shapely import MultiPolygon
from sqlalchemy.dialects.postgresql import insert

from ..schemas import bulk
from ..schemas.tables import assets, crops, files, findings, images, landmarks, previews, sightings
from ..schemas.values import CrackSize, Finding, ImageFacts, Outcome, Stated
from .discover import SourceFile
from .evidence.pictures import Crop
from .ledger import in_source
from .measure.samples import samples_of
from .overlap.landmarks import Landmarks
from .review.carry import carry_reviews

_FACTS = TypeAdapter(ImageFacts)
_CRACK_COLUMNS = [field.name for field in fields(CrackSize)]


@dataclass(frozen=True)
class Scanned:
    """All that is kept of an image's pixels."""

    facts: ImageFacts
    valid_px: MultiPolygon
    found: list[Finding]
    crops: list[Crop]
    preview: bytes
    landmarks: Landmarks | None


def find_image(connection: sa.Connection, sha256: str, bundle: str | None) -> int | None:
    """With no bundle named, that of any will do."""
    query = sa.select(images.c.id).filter_by(sha256=sha256).order_by(images.c.id.desc())
    return connection.scalar(query.filter_by(bundle=bundle) if bundle else query)


def add_image(
    connection: sa.Connection,
    key: tuple[str, str],
    file: SourceFile,
    stated: Stated,
    scanned: Scanned,
) -> int:
    """Store an image under its (content hash, bundle), unless a twin got there first."""
    row = {f"stated_{name}": value for name, value in asdict(stated).items()} | {
        "sha256": key[0],
        "bundle": key[1],
        "facts": _FACTS.dump_python(scanned.facts, mode="json"),
        "valid_px": scanned.valid_px,
        "file_date": file.modified_on,
    }
    image = connection.scalar(
        insert(images).values(row).on_conflict_do_nothing().returning(images.c.id)
    )
    if image is None:
        return connection.execute(
            sa.select(images.c.id).filter_by(sha256=key[0], bundle=key[1])
        ).scalar_one()
    add_findings(connection, image, scanned.found, scanned.crops)
    connection.execute(previews.insert().values(image=image, jpeg=scanned.preview))
    if scanned.landmarks:
        connection.execute(landmarks.insert().values(image=image, **vars(scanned.landmarks)))
    return image


def add_findings(
    connection: sa.Connection, image: int, found: list[Finding], pictures: list[Crop]
) -> list[int]:
    ids = bulk.new_ids(connection, findings, len(found))
    rows = [_finding_row(image, each) | {"id": key} for key, each in zip(ids, found, strict=True)]
    bulk.insert(connection, findings, rows)
    if rows := [vars(crop) | {"finding": key} for key, crop in zip(ids, pictures, strict=False)]:
        connection.execute(crops.insert(), rows)
    return ids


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
    connection.execute(images.update().filter_by(id=image).values(successor=None))
    if before not in (None, image):
        _release(connection, before, image)
    return outcome


def _release(connection: sa.Connection, image: int, successor: int) -> None:
    """An image lasts while any file holds it, and then until it is retired."""
    holders = connection.execute(
        sa.select(files).where(files.c.image == image).order_by("id")
    ).all()
    if not holders:
        connection.execute(images.update().filter_by(id=image).values(successor=successor))
    elif all(holder.outcome == Outcome.DUPLICATE for holder in holders):
        for holder in holders:
            link_file(connection, holder.id, image)


def retire_images(connection: sa.Connection, source: str) -> None:
    """Those that this source's files have replaced. Until now their records stood."""
    inside = in_source(source)
    query = sa.select(images.c.id, images.c.successor).order_by(images.c.id)
    while rows := connection.execute(
        query.where(images.c.successor.in_(sa.select(files.c.image).where(inside)))
    ).all():
        for old, new in rows:
            mark_assets_stale(connection, old)
            carry_reviews(connection, old, new)
            connection.execute(images.update().filter_by(successor=old).values(successor=new))
            connection.execute(images.delete().filter_by(id=old))


def mark_assets_stale(connection: sa.Connection, image: int) -> None:
    shown = sa.select(sightings.c.asset).where(sightings.c.image == image)
    connection.execute(assets.update().where(assets.c.id.in_(shown)).values(stale=True))
