"""Runs the two stages that need an image's pixels."""

from ...models.inference.runtime import Runtime
from ...models.inference.sliding_window import OnProgress, Pixels
from ...schemas.values import Finding
from ..detect.detect import detect_defects
from ..measure.crack import measure_findings


def detect_and_measure(
    pixels: Pixels, runtime: Runtime, on_progress: OnProgress | None = None
) -> list[Finding]:
    """Return the findings of one image with their sizes in pixels, the most confident first."""
    findings = detect_defects(pixels, runtime, on_progress)
    return measure_findings(findings, pixels)
