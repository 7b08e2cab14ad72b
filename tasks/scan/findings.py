"""Scan, trace, judge and measure one image: everything that needs its pixels."""

from collections.abc import Callable
from dataclasses import replace

from ...models.inference.runtime import Runtime
from ...models.inference.sliding_window import Pixels, scan
from ...schemas.values import Finding
from ..detect.second_look import judge
from ..detect.vectorize import trace
from ..measure.crack import measure_crack

OnProgress = Callable[[float], None]


def examine(
    pixels: Pixels, runtime: Runtime, on_progress: OnProgress | None = None
) -> list[Finding]:
    """Return the findings of one image, the surest first."""
    proposals = trace(scan(pixels, runtime, on_progress), runtime.bundle.manifest, pixels)
    return [
        replace(finding, crack=measure_crack(finding.outline, pixels))
        if finding.defect_class == "crack" and not finding.from_patches
        else finding
        for finding in judge(proposals, pixels, runtime)
    ]
