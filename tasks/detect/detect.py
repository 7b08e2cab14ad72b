"""The detect stage's entry point."""

from ...models.inference.runtime import Runtime
from ...models.inference.sliding_window import OnProgress, Pixels, scan
from ...schemas.values import Finding
from .second_look import judge_proposals
from .vectorize import vectorize


def detect_defects(
    pixels: Pixels, runtime: Runtime, on_progress: OnProgress | None = None
) -> list[Finding]:
    """Scan an image, outline what the scan proposes, and return what the second look keeps."""
    proposals = vectorize(scan(pixels, runtime, on_progress), runtime.bundle.manifest, pixels)
    return judge_proposals(proposals, pixels, runtime)
