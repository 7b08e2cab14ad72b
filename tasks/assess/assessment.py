"""Assesses one asset from its findings. It is pure: it reads no pixels and no database."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...config.costs import Costs
from ...config.grading import Profile, Rules
from ...config.thresholds.grading import FINDABLE_WIDTH_PX
from ...schemas.records import (
    AssessedDefect,
    AssessedSurvey,
    Assessment,
    AssetRecord,
    Condition,
    ElementQuantities,
    ElementRecord,
    GradedFinding,
    ImageRecord,
    Observation,
    Plan,
    SurveyRecord,
)
from ..assign.surveys import Survey, group_surveys
from ..geometry.polygons import linked_groups
from ..inventory.materials import material_by_inventory
from ..merge.change_detection import TrackedDefect, track_defects
from ..merge.correspondence import Ties, correspondences
from ..merge.deduplicate import merge_findings
from ..merge.point_set import PointSet
from .condition import condition_of, quantities_by_element
from .coverage import Coverage, Seen
from .element_totals import totals_of
from .grading import fly_distance_m
from .quantities import units_taken
from .worklist import consequence, plan_work, priority, reason, repair_of


@dataclass(frozen=True)
class AssetInputs:
    """All that an asset is assessed from. Images, and findings by image, are in id order."""

    asset: AssetRecord
    elements: Sequence[ElementRecord]
    images: Sequence[ImageRecord]
    findings: Sequence[GradedFinding]
    ties: Ties


def assess(inputs: AssetInputs, rules: Rules) -> Assessment:
    """Merge an asset's findings into defects, track them, and sum them into records and a plan."""
    asset, profile = inputs.asset, rules.profile
    surveys = group_surveys(inputs.images, rules.survey_days)
    counted = [each for each in inputs.findings if each.uncounted_because is None]
    points = PointSet(surveys, counted, profile)
    merged = merge_findings(points, correspondences(points, inputs.ties, rules.cores))
    tracked = track_defects(points, merged, units_taken(counted, inputs.images))

    totaller = _Totaller(inputs, profile)
    seen = [totaller.seen_in(survey) for survey in surveys]
    assessed = []
    for index, survey in enumerate(surveys):
        observed = [o for each in tracked for o in each.observations if o.survey == index]
        missed = [
            each.missed[index]
            for each in tracked
            if index in each.missed and each.now.review != "rejected"
        ]
        condition, quantities = totaller.sum_up(survey, observed, missed, seen[index])
        record = _survey_record(survey, condition, profile)
        assessed.append(AssessedSurvey(record, quantities, [each.id for each in survey.images]))

    standing = [each.now for each in tracked if each.gone_date is None]
    gone = ["gone"] * assessed[-1].record.gone_count
    condition, quantities = totaller.sum_up(surveys[-1], standing, gone, _most_seen(seen))
    work, unpriced = plan_work(standing, condition, rules.costs)
    plan = Plan(
        **vars(condition),
        **vars(work),
        priority=priority(condition, quantities, asset, rules.costs),
        reason=reason(condition, quantities, asset, _too_far_m(surveys[-1], profile), unpriced),
        rules=rules.label,
        kinds=sorted({_kind(each) for each in standing}),
    )
    defects = list(_priced(tracked, counted, surveys, asset, rules.costs))
    return Assessment(assessed, counted, defects, quantities, plan)


class _Totaller:
    """Sums sets of one asset's defects into quantities by element, and a condition."""

    def __init__(self, inputs: AssetInputs, profile: Profile) -> None:
        asset, self._profile = inputs.asset, profile
        self._totals = totals_of(asset, inputs.elements)
        max_gsd_mm = profile.rule("crack").max_gsd_mm
        self._coverage = Coverage(asset, self._totals, inputs.ties, max_gsd_mm)
        self._materials = {name: material_by_inventory(asset, name, None) for name in self._totals}
        self._materials |= {
            e.element: e.material for e in inputs.elements if e.element and e.material
        }
        self._uncounted = [each.image for each in inputs.findings if each.uncounted_because]
        # Images that a chain of tie points joins show one place, known by the first of them.
        ids = [image.id for image in inputs.images]
        tied = np.searchsorted(ids, np.reshape(list(inputs.ties), (-1, 2)).T)
        self._places = {
            ids[n]: ids[each[0]] for each in linked_groups(len(ids), tied) for n in each
        }

    def seen_in(self, survey: Survey) -> dict[str, Seen | None]:
        """Return how much of each element a survey saw."""
        return {name: self._coverage.of(name, survey.images) for name in self._totals}

    def sum_up(
        self,
        survey: Survey,
        defects: Sequence[Observation],
        missed: Sequence[str],
        seen: Mapping[str, Seen | None],
    ) -> tuple[Condition, list[ElementQuantities]]:
        """Return the condition and quantities as of a survey. Rejected defects are left out."""
        defects = [each for each in defects if each.review != "rejected"]
        stated = (image for image in survey.images if image.named_material)
        materials = self._materials | {i.named_element or "deck": i.named_material for i in stated}
        quantities = quantities_by_element(defects, self._totals, seen, self._places, materials)
        ids = {image.id for image in survey.images}
        uncounted = sum(image in ids for image in self._uncounted)
        condition = condition_of(defects, missed, uncounted, quantities, self._profile)
        distance_m = condition.fly_distance_m or _too_far_m(survey, self._profile)
        return replace(condition, fly_distance_m=distance_m), quantities


def _most_seen(by_survey: Sequence[Mapping[str, Seen | None]]) -> dict[str, Seen | None]:
    """Return the most that any one survey saw of each element."""
    looks = {name: filter(None, [seen[name] for seen in by_survey]) for name in by_survey[0]}
    return {name: max(looks[name], key=lambda seen: seen.quantity, default=None) for name in looks}


def _median_gsd_mm(survey: Survey) -> float | None:
    scales = [image.gsd_mm for image in survey.images if image.gsd_mm]
    return statistics.median(scales) if scales else None


def _too_far_m(survey: Survey, profile: Profile) -> float | None:
    """Return how close to fly, if the survey was too coarse to find every crack in state 3."""
    poor_mm = max(limits[1] for limits in profile.crack_state_mm.values())
    if (_median_gsd_mm(survey) or 0) > poor_mm / FINDABLE_WIDTH_PX:
        return fly_distance_m(poor_mm, survey.images[0].focal_px)
    return None


def _survey_record(survey: Survey, condition: Condition, profile: Profile) -> SurveyRecord:
    return SurveyRecord(
        **vars(condition),
        date=survey.date,
        last_date=survey.last_date,
        date_assumed=survey.date_assumed,
        image_count=len(survey.images),
        gsd_mm=_median_gsd_mm(survey),
        profile=profile.label,
    )


def _kind(defect: Observation) -> str:
    """Join a defect's class, severity, state and review, as the map's filters match them."""
    parts = (defect.best.defect_class, defect.severity, defect.state, defect.review)
    return "|".join(str(part or "") for part in parts)


def _priced(
    tracked: Sequence[TrackedDefect],
    findings: Sequence[GradedFinding],
    surveys: Sequence[Survey],
    asset: AssetRecord,
    costs: Costs,
) -> Iterator[AssessedDefect]:
    """Give each defect its repair and its id. Two that join keep the older id; a split, once."""
    taken: set[int | None] = set()
    for defect in tracked:
        earlier = (findings[n].defect for seen in defect.observations for n in seen.all_findings)
        key = min((each for each in earlier if each and each not in taken), default=None)
        taken.add(key)
        repair, size = (None, None) if defect.gone_date else repair_of(defect.now, costs)
        yield AssessedDefect(
            id=key,
            observations=defect.observations,
            now=defect.now,
            first_date=surveys[defect.observations[0].survey].date,
            gone_date=defect.gone_date,
            action=repair and repair.action,
            cost=repair and size and size * repair.rate,
            consequence=consequence(defect.now, asset, costs),
        )
