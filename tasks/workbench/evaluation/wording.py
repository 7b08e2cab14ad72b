"""Formats a set's figures, the same on the terminal, in the report and in the benchmarks."""

from .counting import CRACK_F1_PX
from .figures import Balanced, ByFinding, Figures, Mean

CLASS_HEADINGS = ("Class", "Labelled", "Found", "Missed", "Real", "False", "Unjudged", "Suspected")


def class_rows(figures: Figures) -> list[tuple[str | int, ...]]:
    """Return a row under CLASS_HEADINGS for each class, and one for all if there are several."""
    several = [("all", figures.total)] if len(figures.by_class) > 1 else []
    return [
        (name, c.defects, c.found, c.defects - c.found, c.real, c.false, c.unjudged, c.suspected)
        for name, c in (*figures.by_class.items(), *several)
    ]


def balanced_text(score: Balanced) -> str:
    """Put a balanced accuracy in words."""
    return (
        f"{score.accuracy:.3f} ({score.share_found:.0%} of {score.cracked:,} cracked found, "
        f"{score.share_flagged:.0%} of {score.sound:,} sound flagged)"
    )


def mean_text(score: Mean) -> str:
    """Put a mean over classes in words."""
    parts = ", ".join(f"{name} {value:.2f}" for name, value in score.by_class.items())
    return f"{score.mean:.3f} ({parts})"


def measures(figures: Figures) -> dict[str, str]:
    """Return each figure that the labels allow, by its name."""
    lines = _by_finding(figures.total, 0 < figures.sound_images < figures.images)
    lines["Images with a finding"] = (
        f"{figures.images_with_finding:,} of {figures.images:,}; "
        f"{figures.findings_per_image or 0:.1f} findings for each image"
    )
    if figures.iou:
        lines["IoU"] = ", ".join(f"{name} {iou:.3f}" for name, iou in figures.iou.items())
    if figures.crack_f1 is not None:
        lines[f"Crack F1 within {CRACK_F1_PX} px"] = f"{figures.crack_f1:.3f}"
    for name, balanced in (("cells", figures.cells), ("tiles", figures.tiles)):
        if balanced:
            lines[f"Balanced accuracy over {name}"] = balanced_text(balanced)
    means = {
        "Macro F1 of the main class": figures.main_class_f1,
        "Macro F1 of severity": figures.severity_f1,
        "Mean IoU of elements": figures.element_iou,
    }
    return lines | {name: mean_text(mean) for name, mean in means.items() if mean}


def _by_finding(total: ByFinding, partly_sound: bool) -> dict[str, str]:
    lines = {}
    if total.share_found is not None:
        lines["Defects found"] = f"{total.found:,} of {total.defects:,} ({total.share_found:.2f})"
    if total.pieces is not None:
        lines["Pieces for each found crack"] = f"{total.pieces:.2f}"
    if total.share_real is not None and (total.defects or total.real):
        judged = total.real + total.false
        lines["Findings that are real"] = f"{total.real:,} of {judged:,} ({total.share_real:.2f})"
    if total.share_real_in_cs3 is not None:
        lines["Of those in CS3"] = f"{total.share_real_in_cs3:.2f} of {total.in_cs3:,}"
    lines["False findings"] = f"{total.false:,}"
    if partly_sound:
        sound, rest = total.false_in_sound_images, total.false - total.false_in_sound_images
        lines["False findings"] += f" ({sound:,} in sound images, {rest:,} in the rest)"
    lines["Suspected findings"] = f"{total.suspected:,}, of which {total.suspected_real:,} real"
    return lines
