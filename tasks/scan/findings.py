"""Scan, trace, judge and measure one image: everything that needs its pixels."""

from collections.abc import Callable
from dataclasses import replace

from ...models.inference.runtime import Runtime
from ...models.inference.sliding_window import Pixels, scan
from ...schemas.values import Finding
from ..detect.second_look import judge_proposals
from ..detect.vectorize import vectorize
from ..measure.crack import measure_crack

OnProgress = Callable[[float], None]


def detect_and_measure(
    pixels: Pixels, runtime: Runtime, on_progress: OnProgress | None = None
) -> list[Finding]:
    """Return the findings of one image, the surest first."""
    proposals = vectorize(scan(pixels, runtime, on_progress), runtime.bundle.manifest, pixels)
    return [
        replace(finding, crack=measure_crack(finding.outline, pixels))
        if finding.defect_class == "crack" and not finding.from_patches
        else finding
        for finding in judge_proposals(proposals, pixels, runtime)
    ]
