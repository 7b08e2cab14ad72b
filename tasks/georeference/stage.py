"""Places stored images. It needs no pixels, so a pose file that comes late costs no rescan."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import distinct_on, insert

from ...config.errors import TransientError, describe
from ...config.progress import Progress
from ...config.text import plural
from ...infra.storage import Source
from ...schemas import bulk
from ...schemas.locks import Lock, hold
from ...schemas.tables import documents, files, findings, images
from ...schemas.values import Outcome, SourceFile
from ..ingest import ledger
from ..store import images as store
from .ancillary.catalog import Catalog, Decode
from .ancillary.identify import AncillaryFile, identify, unreadable
from .ancillary.resolver import Resolver
from .ancillary.search import ancillary_files_near
from .geolocation_grid import geolocation_grid
from .types import Footprint, Location


def georeference_images(
    engine: sa.Engine,
    source: Source,
    listed: Sequence[SourceFile],
    run: int,
    scratch: Path,
    progress: Progress,
    decode: Decode = operator.call,
) -> list[str]:
    """Those that are new, or whose options or documents are. Returns the assets that it created."""
    progress.stage("Reading poses and notes")
    candidates = list(
        {file.uri: file for file in (*ancillary_files_near(source), *listed)}.values()
    )
    known, unreachable, changed = _identify(engine, source, candidates, scratch)
    library = Catalog(source, known, scratch, decode)
    library.unreachable |= unreachable

    def namesakes(stem: str) -> list[str]:
        with engine.connect() as connection:
            query = sa.select(files.c.uri).filter_by(stem=stem, outcome=Outcome.DONE)
            return list(connection.scalars(query))

    context, is_new = Resolver(library, namesakes), dict[str, bool]()
    with engine.begin() as connection:
        hold(connection, Lock.ASSESS)
        store.retire_images(connection, source.uri)
        due = _due(connection, source, context, changed)
    progress.stage("Placing images", len(due))
    for image, uri in due:
        with engine.begin() as connection:
            asset_id = _situate(connection, context, image, uri, run)
            if asset_id and asset_id not in is_new:
                is_new[asset_id] = ledger.add_asset(connection, asset_id)
        progress.advance(1)
    if due or changed or unreachable:
        with engine.begin() as connection:
            _record_outcomes(connection, known, library, run)
    return [asset_id for asset_id, created in is_new.items() if created]


def _identify(
    engine: sa.Engine, source: Source, candidates: Sequence[SourceFile], scratch: Path
) -> tuple[list[AncillaryFile], set[str], bool]:
    """The documents, those that could not be fetched, and whether any is new to the images."""
    known, unreachable, changed = [], set(), False
    with engine.connect() as connection:
        uris = sa.literal([file.uri for file in candidates], sa.ARRAY(sa.Text))
        rows = {
            r.uri: r
            for r in connection.execute(
                sa.select(documents).where(documents.c.uri == sa.any_(uris))
            )
        }
    for file in candidates:
        if (row := rows.get(file.uri)) and row.version == file.version:
            document = AncillaryFile(file, row.kind, row.about, tuple(row.names), row.problem)
            changed |= not row.applied
        else:
            try:
                document = identify(source, file, scratch)
            except (TransientError, OSError) as error:
                known.append(unreadable(file, error))
                unreachable.add(file.uri)
                continue
            matters = bool(document.kind or document.problem)
            values = {name: getattr(document, name) for name in ("kind", "about", "problem")}
            values |= {
                "names": list(document.names),
                "version": file.version,
                "applied": not matters,
            }
            with engine.begin() as connection:
                upsert = insert(documents).values(uri=file.uri, **values)
                connection.execute(
                    upsert.on_conflict_do_update(index_elements=["uri"], set_=values)
                )
            changed |= matters
        if document.kind or document.problem:
            known.append(document)
    return known, unreachable, changed


def _due(
    connection: sa.Connection, source: Source, context: Resolver, changed: bool
) -> list[tuple[int, str]]:
    """Each image with the URI to place it by, folder by folder.

    A document that is gone changes nothing: its photos may have been archived with it.
    """
    inside = ledger.in_source(source.uri)
    query = (
        sa.select(*images.c["id", "placed", "placed_with"], files.c.uri).join(files).where(inside)
    )
    query = query.ext(distinct_on(images.c.id)).order_by(
        images.c.id, files.c.outcome != Outcome.DONE, files.c.id
    )
    rows = connection.execute(
        query if changed else query.where(~images.c.placed), execution_options={"yield_per": 1000}
    )
    due = (
        r
        for r in rows
        if not r.placed or not context.versions(r.uri).items() <= r.placed_with.items()
    )
    return sorted(((row.id, row.uri) for row in due), key=lambda pair: pair[1])


def _situate(
    connection: sa.Connection, context: Resolver, image: int, uri: str, run: int
) -> str | None:
    """Returns the asset that the user named for it."""
    row = connection.execute(sa.select(images).where(images.c.id == image)).one()
    found = connection.execute(
        sa.select(*findings.c["id", "outline_px", "line_px", "samples_px"]).filter_by(image=image)
    ).all()
    metadata, stated = store.metadata_from(row)
    georeferenced = context.georeference(uri, metadata, stated)
    notes, remarks, versions = georeferenced.notes, georeferenced.remarks, context.versions(uri)
    grid = None
    try:
        grid = geolocation_grid(georeferenced.placement, (metadata.width_px, metadata.height_px))
        view = georeferenced.placement.view(row.valid_px)
        spots = [
            georeferenced.placement.locate(each.outline_px, points_to_place(each)) for each in found
        ]
    except Exception as error:  # noqa: BLE001 - One photo's absurd tags must not stop the rest.
        view, spots, remarks = (
            Footprint(),
            [Location()] * len(found),
            [f"Cannot place it: {describe(error)}"],
        )

    hold(connection, Lock.ASSESS)
    if row.placed_in is None:
        image = store.renumber(connection, image)
    bulk.update(connection, findings, list(map(spot_columns, found, spots)))
    middle = view.middle
    connection.execute(
        images.update()
        .where(images.c.id == image)
        .values(
            placed=not versions.keys() & context.library.unreachable,
            placed_in=run,
            placed_with=versions,
            used=georeferenced.used,
            named_asset_id=notes.asset,
            named_date=notes.date,
            named_element=notes.element,
            named_material=notes.material,
            unread_notes=georeferenced.unread_notes,
            method=middle.method,
            remark=". ".join(remarks) or None,
            error_m=middle.error_m,
            gsd_mm=middle.scale and middle.scale.gsd_mm,
            scale_error=middle.scale and middle.scale.error,
            focal_px=metadata.focal_px,
            from_above=view.from_above,
            grid=grid,
            footprint=view.footprint,
            reach=view.reach,
            aim=middle.sight or middle.position,
            stale=True,
        )
    )
    return notes.asset


def points_to_place(finding: sa.Row[Any]) -> np.ndarray:
    samples = np.frombuffer(finding.samples_px, "<f4").reshape(-1, 2)
    return np.vstack([shapely.get_coordinates(finding.line_px), samples])


def spot_columns(finding: sa.Row[Any], spot: Location) -> dict[str, Any]:
    line = samples = None
    if spot.points is not None:
        corners, points = np.split(spot.points, [shapely.get_num_coordinates(finding.line_px)])
        line = finding.line_px and shapely.transform(finding.line_px, lambda _: corners[:, :2])
        samples = points.astype("<f8").tobytes()
    return spot.summary() | {
        "id": finding.id,
        "line": line,
        "samples": samples,
        "mm_per_px": spot.scale and spot.scale.mm_per_px.ravel().tolist(),
        "scale_error": spot.scale and spot.scale.error,
        "geom": spot.outline,
        "sight": spot.sight,
    }


def _record_outcomes(
    connection: sa.Connection, known: Sequence[AncillaryFile], library: Catalog, run: int
) -> None:
    """Says of each document what it was used for, or why it was not."""
    used = sa.select(sa.func.unnest(images.c.used).label("uri")).subquery()
    counts = dict(
        connection.execute(sa.select(used.c.uri, sa.func.count()).group_by(used.c.uri)).all()
    )
    for document in known:
        # A picture that only has a DSM's name was scanned as an image, and keeps that outcome.
        row = files.update().where(files.c.uri == document.uri, files.c.image.is_(None))
        if problem := library.problems.get(document.uri):
            again = {"version": None} if document.uri in library.unreachable else {}
            row = row.where(files.c.reason.is_distinct_from(problem) | bool(again))
            connection.execute(row.values(outcome=Outcome.FAILED, reason=problem, run=run, **again))
            continue
        count = counts.get(document.uri, 0)
        use = f"used for {plural(count, 'image')}" if count else _NO_USE[document.kind or ""]
        row = row.where(files.c.outcome == Outcome.SKIPPED) if document.kind == "dsm" else row
        connection.execute(row.values(outcome=Outcome.SKIPPED, reason=f"{document.about}: {use}"))
    uris = sa.literal([each.uri for each in known], sa.ARRAY(sa.Text))
    connection.execute(
        documents.update().where(documents.c.uri == sa.any_(uris)).values(applied=True)
    )


_NO_USE = {
    "notes": "no image is under it",
    "poses": "none of its photos is here, or another pose file is better",
    "lenses": "no photo needs it",
    "origin": "nothing needs it",
    "dsm": "no photo near it can be cast onto it",
    "mesh": "no photo with a solved pose is near it",
}
