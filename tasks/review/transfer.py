"""Retires images that were scanned again, and carries their reviews over to the new scans."""

import numpy as np
import shapely
import sqlalchemy as sa

from ...config.thresholds.change import SAME_FINDING_PX, SAME_FINDING_SHARE, SAME_PICTURE_SHARE
from ...schemas.locks import Lock, hold
from ..store import history
from ..store.findings import located_findings
from ..store.images import load_scanned
from ..store.keypoints import visual_words


def retire_replaced_images(connection: sa.Connection, source: str) -> None:
    """Delete the images that a source's files have replaced. Until now their records stood."""
    hold(connection, Lock.ASSESS)
    for replaced in history.replacements(connection, source):
        if replaced.same_content:
            history.keep_history(connection, replaced)
        if replaced.same_content or _is_same_picture(connection, replaced.old, replaced.new):
            _transfer_reviews(connection, replaced)
        history.retire_image(connection, replaced)


def _transfer_reviews(connection: sa.Connection, replaced: history.Replacement) -> None:
    """Put reviewed findings in place of what the new scan found there. Others hand on their ids."""
    if not (before := located_findings(connection, image=replaced.old)):
        return
    around = shapely.buffer([each.outline_px for each in before], SAME_FINDING_PX, quad_segs=2)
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


def _is_same_picture(connection: sa.Connection, old: int, new: int) -> bool:
    """Tell whether a file that changed holds the same picture, as when its tags were edited."""
    words = visual_words(connection, [old, new])
    a, b = (load_scanned(connection, image).metadata for image in (old, new))
    if len(words) < 2 or (a.width_px, a.height_px) != (b.width_px, b.height_px):
        return False
    ours, theirs = (np.frombuffer(words[image], "<u4") for image in (old, new))
    return len(np.intersect1d(ours, theirs)) >= SAME_PICTURE_SHARE * len(ours)
