"""Images and findings, to and from their rows."""

from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.dialects.postgresql import insert

from ...schemas import bulk
from ...schemas.tables import assets, crops, files, findings, images, landmarks, previews, sightings
from ...schemas.values import (
    CrackSize,
    Crop,
    Finding,
    ImageMetadata,
    Outcome,
    Overrides,
    SourceFile,
)
from ..ingest.ledger import in_source
from ..merge.sample_points import samples_of
from ..review.transfer import transfer_reviews
from ..scan.scan_file import ScanResult
from .history import keep_history

_CROPS_AT_ONCE = 100
_FACTS = TypeAdapter(ImageMetadata)
_CRACK_COLUMNS = [field.name for field in fields(CrackSize)]


def find_image(connection: sa.Connection, sha256: str, bundle: str | None) -> int | None:
    """With no bundle named, that of any will do."""
    query = sa.select(images.c.id).filter_by(sha256=sha256).order_by(images.c.id.desc())
    return connection.scalar(query.filter_by(bundle=bundle) if bundle else query)


def add_image(
    connection: sa.Connection,
    key: tuple[str, str],
    file: SourceFile,
    stated: Overrides,
    scanned: ScanResult,
) -> int:
    """Store an image under its (content hash, bundle), unless a twin got there first."""
    row = {f"stated_{name}": value for name, value in asdict(stated).items()} | {
        "sha256": key[0],
        "bundle": key[1],
        "facts": _FACTS.dump_python(scanned.metadata, mode="json"),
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
    add_findings(connection, image, scanned.found, scanned.crops())
    connection.execute(previews.insert().values(image=image, jpeg=scanned.preview))
    if scanned.landmarks:
        connection.execute(landmarks.insert().values(image=image, **vars(scanned.landmarks)))
    return image


def add_findings(
    connection: sa.Connection, image: int, found: list[Finding], pictures: Iterable[Crop]
) -> list[int]:
    ids = bulk.new_ids(connection, findings, len(found))
    rows = [_finding_row(image, each) | {"id": key} for key, each in zip(ids, found, strict=True)]
    bulk.insert(connection, findings, rows)
    cut = (vars(crop) | {"finding": key} for key, crop in zip(ids, pictures, strict=False))
    while rows := list(islice(cut, _CROPS_AT_ONCE)):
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
        "apparent_material": finding.apparent_material,
        "doubtful": finding.doubtful,
        "from_patches": finding.from_patches,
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
        row.apparent_material,
        row.doubtful,
        row.from_patches,
    )


def metadata_from(row: sa.Row[Any]) -> tuple[ImageMetadata, Overrides]:
    stated = Overrides(*(getattr(row, f"stated_{field.name}") for field in fields(Overrides)))
    return _FACTS.validate_python(row.facts), stated


def stated_before(
    connection: sa.Connection, file_id: int, metadata: ImageMetadata, now: Overrides
) -> Overrides:
    """`now`, filled out with what was said of the file's last version, if the same shot."""
    row = connection.execute(sa.select(images).join(files).where(files.c.id == file_id)).first()
    if row is None:
        return now
    earlier, stated = metadata_from(row)
    if (earlier.captured_on, earlier.camera) != (metadata.captured_on, metadata.camera):
        return now
    if now.distance_m:
        stated = replace(stated, gsd_mm=None)
    return replace(stated, **{name: value for name, value in asdict(now).items() if value})


def link_file(connection: sa.Connection, file_id: int, image: int) -> None:
    """Say that a file holds `image`, in place of whatever it held before."""
    before = connection.scalar(sa.select(files.c.image).where(files.c.id == file_id))
    values = {"image": image, "outcome": Outcome.DUPLICATE, "crashes": 0}
    connection.execute(files.update().where(files.c.id == file_id).values(values))
    content = sa.select(images.c.sha256).filter_by(id=image).scalar_subquery()
    rescanned = sa.select(images.c.id).filter_by(id=before, sha256=content)
    # Its copies go with it, also those that have left the source, or both scans would count.
    connection.execute(files.update().where(files.c.image.in_(rescanned)).values(image=image))
    _name_original(connection, image)
    connection.execute(images.update().filter_by(id=image).values(successor=None))
    # An image lasts while any file holds it, and then until it is retired.
    if before is not None and before != image and not _name_original(connection, before):
        connection.execute(images.update().filter_by(id=before).values(successor=image))


def _name_original(connection: sa.Connection, image: int) -> bool:
    """Whether any file holds it. Of copies that came together, the first listed is the original,
    whichever was read first."""
    taken = files.c.outcome.in_([Outcome.DONE, Outcome.DUPLICATE])
    holders = sa.select(files).join(images).where(files.c.image == image)
    standing = images.c.placed_in.is_not(None) & (files.c.outcome == Outcome.DONE)
    first = connection.execute(holders.order_by(~taken, ~standing, files.c.id).limit(1)).first()
    if first is None:
        return False
    is_first = files.c.id == first.id
    connection.execute(
        files.update()
        .where(files.c.image == image, taken)
        .values(
            outcome=sa.case((is_first, Outcome.DONE.value), else_=Outcome.DUPLICATE.value),
            reason=sa.case((~is_first, f"The same as {first.uri}")),
        )
    )
    unplaced = images.update().filter_by(id=image, placed_in=None)
    connection.execute(unplaced.values(file_date=first.modified_on))
    return True


def renumber(connection: sa.Connection, image: int) -> int:
    """Later steps go by the order of ids, so that must not be the order in which scans ended."""
    (new,) = bulk.new_ids(connection, images, 1)
    connection.execute(images.update().filter_by(id=image).values(id=new))
    connection.execute(images.update().filter_by(successor=image).values(successor=new))
    return new


def retire_images(connection: sa.Connection, source: str) -> None:
    """Those that this source's files have replaced. Until now their records stood."""
    inside = in_source(source)
    query = sa.select(images.c.id, images.c.successor).order_by(images.c.id)
    while rows := connection.execute(
        query.where(images.c.successor.in_(sa.select(files.c.image).where(inside)))
    ).all():
        for old, new in rows:
            mark_assets_stale(connection, old)
            keep_history(connection, old, new)
            transfer_reviews(connection, old, new)
            connection.execute(images.update().filter_by(successor=old).values(successor=new))
            connection.execute(images.delete().filter_by(id=old))


def mark_assets_stale(connection: sa.Connection, image: int) -> None:
    shown = sa.select(sightings.c.asset).where(sightings.c.image == image)
    connection.execute(assets.update().where(assets.c.id.in_(shown)).values(stale=True))
