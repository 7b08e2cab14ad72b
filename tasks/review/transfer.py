"""Retires images that were scanned again, and carries their reviews over to the new scans."""

from dataclasses import replace

import numpy as np
import shapely
import sqlalchemy as sa

from ...config.thresholds.change import SAME_FINDING_PX, SAME_FINDING_SHARE
from ...schemas.locks import Lock, hold
from ...schemas.values import Finding
from ..geometry.polygons import as_multipolygon
from ..merge.sample_points import samples_of
from ..store import history
from ..store.findings import as_scanned, located_findings


def retire_replaced_images(connection: sa.Connection, source: str, update: bool) -> None:
    """Delete the images whose pictures were scanned again. Until now their records stood."""
    hold(connection, Lock.ASSESS)
    for replaced in history.replacements(connection, source):
        if replaced.same_content:
            history.keep_history(connection, replaced)
        _transfer_reviews(connection, replaced)
        history.inherit_meaning(connection, replaced, update)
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
        confirmed = list(around[[n for n in near if before[n].review == "confirmed"]])
        # A longer trace of what a person confirmed would count the shared part twice.
        rest = _without(as_scanned(finding), confirmed) if confirmed else as_scanned(finding)
        if rest is None or _is_mostly_in(outline, judged):
            superseded.append(finding.id)
        elif confirmed:
            history.trim_finding(connection, finding.id, rest, samples_of(rest))
        elif near:
            heirs[finding.id] = before[near[0]]
    history.hand_over_findings(connection, replaced, superseded, heirs)


def _without(finding: Finding, areas: list[shapely.Geometry]) -> Finding | None:
    """Return the part of a finding outside some areas, if it has one."""
    taken = shapely.union_all(areas)
    rest = replace(finding, outline=as_multipolygon(finding.outline - taken))
    if finding.crack:
        parts = [each for each in shapely.get_parts(finding.crack.line_px - taken) if each.length]
        if not parts:
            return None
        rest = replace(rest, crack=replace(finding.crack, line_px=shapely.MultiLineString(parts)))
    return None if rest.outline.is_empty else rest


def _is_mostly_in(shape: shapely.MultiPolygon, other: shapely.Geometry) -> bool:
    return shape.intersection(other).area >= SAME_FINDING_SHARE * shape.area
