"""Read, scan, trace and measure one image: everything that needs its pixels."""

from collections.abc import Callable
from dataclasses import replace

from ..models.runtimes import Runtime
from ..models.scan import Pixels, scan
from ..schemas.values import Finding
from .measure.crack import measure_crack
from .trace import trace

OnProgress = Callable[[float], None]


def examine(
    pixels: Pixels, runtime: Runtime, on_progress: OnProgress | None = None
) -> list[Finding]:
    findings = trace(scan(pixels, runtime, on_progress), runtime.bundle.manifest, pixels.size)
    return [
        replace(finding, crack=measure_crack(finding.outline, pixels))
        if finding.defect_class == "crack"
        else finding
        for finding in findings
    ]
