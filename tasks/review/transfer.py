"""Keeps reviewed findings when their picture is scanned again."""

import numpy as np
import shapely
import sqlalchemy as sa

from ...schemas import bulk
from ...schemas.tables import findings, images, landmarks

_SAME_WORDS = 0.5
_SAME_PLACE, _SLACK_PX = 0.5, 12


def transfer_reviews(connection: sa.Connection, old: int, new: int) -> None:
    """They take the place of what the new scan found there. Other findings hand on their ids."""
    shapes = sa.select(
        *findings.c["id", "defect_class", "outline_px", "review", "added", "asset", "defect"]
    )
    before = bulk.read(connection, shapes.filter_by(image=old))
    if not before or not _same_picture(connection, old, new):
        return
    around = shapely.buffer([row.outline_px for row in before], _SLACK_PX, quad_segs=2)
    tree, replaced, heirs = shapely.STRtree(around), [], []
    for row in connection.execute(shapes.filter_by(image=new, review=None, added=False)).all():
        near = [
            n
            for n in tree.query(row.outline_px, "intersects")
            if before[n].defect_class == row.defect_class
        ]
        judged = shapely.union_all(around[[n for n in near if before[n].review or before[n].added]])
        # A longer trace of what a person confirmed would count the shared part twice.
        confirmed = (before[n].outline_px for n in near if before[n].review == "confirmed")
        holds = any(
            (each & row.outline_px.buffer(_SLACK_PX, 2)).area >= _SAME_PLACE * each.area
            for each in confirmed
        )
        if holds or (row.outline_px & judged).area >= _SAME_PLACE * row.outline_px.area:
            replaced.append(row.id)
        elif near:
            heirs.append(
                {"id": row.id, "asset": before[near[0]].asset, "defect": before[near[0]].defect}
            )
    bulk.update(connection, findings, heirs)
    connection.execute(findings.delete().where(findings.c.id.in_(replaced)))
    reviewed = (findings.c.image == old) & (findings.c.review.is_not(None) | findings.c.added)
    connection.execute(findings.update().where(reviewed).values(image=new))
    connection.execute(images.update().where(images.c.id == new).values(placed=False))


def _same_picture(connection: sa.Connection, *ids: int) -> bool:
    """Also when only its tags or sidecars were edited."""
    query = sa.select(images.c.sha256, images.c.facts, landmarks.c.words).outerjoin(landmarks)
    a, b = connection.execute(query.where(images.c.id.in_(ids)))
    if a.sha256 == b.sha256:
        return True
    if not (a.words and b.words) or any(
        a.facts[n] != b.facts[n] for n in ("width_px", "height_px")
    ):
        return False
    ours, theirs = (np.frombuffer(each.words, "<u4") for each in (a, b))
    return len(np.intersect1d(ours, theirs)) >= _SAME_WORDS * len(ours)
