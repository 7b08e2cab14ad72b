"""Brings records up to date with the stored images, the inventory and the rules.

Whatever changes an image or an asset marks it stale. These functions work through what is stale,
so a run that was killed loses nothing. Each works within its caller's transaction.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from ...config.grading import Profile, Rules
from ...config.progress import Progress
from ...schemas.locks import Lock, hold
from ...schemas.records import Grade, ImageRecord, LocatedFinding
from ..assign.stage import AssignedFinding, assign_image
from ..geometry.crs import metres_per_degree
from ..geometry.polygons import linked_groups
from ..georeference.types import Scale
from ..measure.centreline import direction, steps_of
from ..merge.stage import match_images
from ..merge.tie_points import TiePoints
from ..store import assessments, findings, images, keypoints, sightings
from .assessment import AssetInputs, assess
from .image_grading import PlacedFinding, grade_image


def update_records(connection: sa.Connection, rules: Rules, progress: Progress) -> int:
    """Assign, merge and assess all that is stale, and return how many assets that was."""
    assign_and_grade(connection, rules, progress)
    for asset in keypoints.assets_to_match(connection):
        match_images(connection, asset, rules, progress)
    return assess_assets(connection, list(assessments.stale_assets(connection)), rules, progress)


def assign_and_grade(connection: sa.Connection, rules: Rules, progress: Progress) -> None:
    """Give each stale image its assets, and grade its findings. Those assets are then stale."""
    hold(connection, Lock.ASSESS)
    assessments.mark_stale_by_rules(connection, rules)
    progress.stage("Grading findings", images.count_stale_images(connection))
    for image in images.stale_images(connection):
        grades = _grade(image, assign_image(connection, image), rules.profile)
        findings.update_findings(connection, grades)
        progress.advance(1)


def stale_asset_groups(connection: sa.Connection) -> list[dict[int, str]]:
    """Return the stale assets, each alone unless a finding has moved between it and another.

    Those have to be assessed in one transaction. Each group gives the owner's ids by Soffit's own.
    """
    names = assessments.stale_assets(connection)
    ids = list(names)
    trades = [pair for pair in assessments.trading_assets(connection) if pair[1] in names]
    groups = linked_groups(len(ids), np.searchsorted(ids, np.reshape(trades, (-1, 2)).T))
    return [{ids[index]: names[ids[index]] for index in group} for group in groups]


def assess_assets(
    connection: sa.Connection, ids: Sequence[int], rules: Rules, progress: Progress
) -> int:
    """Load, assess and store those of these assets that are still stale. Return how many."""
    hold(connection, Lock.ASSESS)
    claimed = assessments.claim_assets(connection, ids)
    progress.stage("Assessing assets", len(claimed))
    for asset in claimed:
        if inputs := _load(connection, asset):
            assessments.save_assessment(connection, asset, assess(inputs, rules))
        else:
            assessments.delete_assessment(connection, asset)
        progress.advance(1)
    return len(claimed)


def _load(connection: sa.Connection, key: int) -> AssetInputs | None:
    """Return all that an asset is assessed from, or None if no image shows it."""
    asset, shown = sightings.find_asset(connection, id=key), images.images_of_asset(connection, key)
    if not (asset and shown):
        return None
    ids = {image.id for image in shown}
    ties = keypoints.load_tie_points(connection, ids)
    return AssetInputs(
        asset,
        sightings.elements_of(connection, [key]),
        shown,
        # A run may be placing the images of the others.
        [each for each in findings.graded_findings(connection, key) if each.image in ids],
        {pair: TiePoints.from_bytes(points) for pair, points in ties.items()},
    )


def _grade(
    image: ImageRecord, assigned: Sequence[AssignedFinding], profile: Profile
) -> list[findings.FindingGrade]:
    """Grade an image's stored findings. One keeps its defect while it counts for the same asset."""
    grades = grade_image([_placed(each) for each in assigned], profile, image.focal_px)
    graded = []
    for each, grade in zip(assigned, grades, strict=True):
        finding = each.finding
        grade = _as_reviewed(grade, finding)
        if finding.line and finding.lat is not None and image.from_above:
            bearing = direction(steps_of(finding.line) * metres_per_degree(finding.lat))
            grade = replace(grade, orientation_deg=bearing, orientation_from="north")
        if each.uncounted_because:
            grade = replace(grade, uncounted_because=each.uncounted_because)
        stays = each.asset == finding.asset and not grade.uncounted_because
        graded.append(
            findings.FindingGrade(
                **vars(grade),
                id=finding.id,
                asset=each.asset,
                element=each.element,
                member=each.member,
                defect=finding.defect if stays else None,
            )
        )
    return graded


def _placed(assigned: AssignedFinding) -> PlacedFinding:
    record, scale = assigned.finding, None
    if record.mm_per_px:
        scale = Scale(np.reshape(record.mm_per_px, (2, 2)), record.scale_error)
    review = record.review or ("confirmed" if record.added else None)
    return PlacedFinding(findings.as_scanned(record), scale, assigned.material, review)


def _as_reviewed(grade: Grade, finding: LocatedFinding) -> Grade:
    """Put what a reviewer said of a finding in place of what the rules did."""
    if finding.review:
        grade = replace(grade, review_because=None)
    if finding.review == "replaced":
        grade = replace(grade, uncounted_because="A reviewer gave it another class")
    if finding.reviewed_severity:
        grade = replace(grade, severity=finding.reviewed_severity, severity_basis="review")
    if state := finding.reviewed_state:
        grade = replace(grade, state=state, possible_state=state)
        grade = replace(grade, unsettled_because=None, fly_distance_m=None)
    return grade
