"""Retires images that were scanned again, and carries their reviews over to the new scans."""

import numpy as np
import shapely
import sqlalchemy as sa

from ...config.thresholds.change import SAME_FINDING_PX, SAME_FINDING_SHARE
from ...schemas.locks import Lock, hold
from ..store import history
from ..store.findings import located_findings


def retire_replaced_images(connection: sa.Connection, source: str) -> None:
    """Delete the images whose pictures were scanned again. Until now their records stood."""
    hold(connection, Lock.ASSESS)
    for replaced in history.replacements(connection, source):
        if replaced.same_content:
            history.keep_history(connection, replaced)
        _transfer_reviews(connection, replaced)
        history.inherit_meaning(connection, replaced)
        history.retire_image(connection, replaced)


def _transfer_reviews(connection: sa.Connection, replaced: history.Replacement) -> None:
    """Put reviewed findings in place of what the new scan found there. Others hand on their ids."""
    before = located_findings(connection, image=replaced.old)
    before = [each for each in before if each.review != "undone"]
    outlines = np.array([each.outline_px for each in before], object)
    around = shapely.buffer(outlines, SAME_FINDING_PX, quad_segs=2)
    tree, superseded, heirs = shapely.STRtree(around), [], {}
    for finding in located_findings(connection, image=replaced.new, review=None, added=False):
        outline = finding.outline_px
        met = tree.query(outline, "intersects")
        near = [n for n in met if before[n].defect_class == finding.defect_class]
        judged = shapely.union_all(around[[n for n in near if before[n].review or before[n].added]])
        # A longer trace of what a person confirmed would count the shared part twice.
        confirmed = (before[n].outline_px for n in near if before[n].review == "confirmed")
        holds_one = any(_is_mostly_in(c, outline.buffer(SAME_FINDING_PX, 2)) for c in confirmed)
        if holds_one or _is_mostly_in(outline, judged):
            superseded.append(finding.id)
        elif near:
            heirs[finding.id] = before[near[0]]
    history.hand_over_findings(connection, replaced, superseded, heirs)


def _is_mostly_in(shape: shapely.MultiPolygon, other: shapely.Geometry) -> bool:
    return shape.intersection(other).area >= SAME_FINDING_SHARE * shape.area
