"""How well Soffit measures real cracks whose widths were read from a gauge."""

import argparse
import csv
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import shapely

from soffit.models.inference.sliding_window import ArrayPixels
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.measure import width
from soffit.tasks.measure.crack import measure_crack

_LENGTH_PX = 72
_SEARCH_PX = 4  # Some profiles cross a second crack, further from their middle.
_DARKNESSES, _SHARES = (0.75, 0.8, 0.85, 0.9, 0.95), (0.6, 0.7, 0.8)


@dataclass(frozen=True)
class Gauged:
    """The grey values across a crack, one a pixel, and its true width."""

    site: str
    grey: np.ndarray
    width_px: float


@dataclass(frozen=True)
class Layout:
    """How a profile becomes a picture and an outline."""

    margin_px: float = 2  # From each edge of the crack to its outline.
    padding_px: int = 0
    upright: bool = True


@dataclass(frozen=True)
class Score:
    """The typical widths of some cracks, against the gauge."""

    error_px: float
    bias_px: float
    held: float
    interval_px: float

    def __str__(self) -> str:
        return (
            f"error {self.error_px:.2f} px, bias {self.bias_px:+.2f} px, "
            f"held {self.held:.1%}, median interval {self.interval_px:.2f} px"
        )


def read_gauged(labelled: Path) -> list[Gauged]:
    """Read the `crack_widths` set."""
    with (labelled / "crack_widths/profiles.csv").open(newline="") as file:
        return [
            Gauged(
                row["site"],
                np.array(row["grey"].split(), float),
                float(row["width_mm"]) / float(row["gsd_mm"]),
            )
            for row in csv.DictReader(file)
        ]


def measure(crack: Gauged, layout: Layout) -> tuple[float, float, float, float]:
    """Draw a profile out into a straight crack. Return its true, best, least and most width."""
    grey = np.pad(crack.grey, layout.padding_px, "edge")
    start = len(grey) // 2 - _SEARCH_PX
    near = np.convolve(grey, (1, 2, 1), "same")[start : start + 2 * _SEARCH_PX + 1]
    middle, half_px = start + float(near.argmin()) + 0.5, crack.width_px / 2 + layout.margin_px
    rgb = np.tile(grey.round().astype(np.uint8)[:, None], (_LENGTH_PX, 1, 3))
    box = shapely.box(middle - half_px, 4, middle + half_px, _LENGTH_PX - 4)
    if not layout.upright:
        rgb, box = rgb.swapaxes(0, 1).copy(), shapely.transform(box, np.fliplr)
    size = measure_crack(as_multipolygon(box), ArrayPixels(rgb))
    return crack.width_px, size.width_px, size.width_low_px, size.width_high_px


def measure_all(cracks: Sequence[Gauged], layout: Layout) -> np.ndarray:
    """Return one row of `measure` for each crack."""
    return np.array([measure(crack, layout) for crack in cracks])


def score(rows: np.ndarray) -> Score:
    """Sum up rows of `measure`."""
    true, best, low, high = rows.T
    return Score(
        float(abs(best - true).mean()),
        float((best - true).mean()),
        float(((low <= true) & (true <= high)).mean()),
        float(np.median(high - low)),
    )


def leave_sites_out(cracks: Sequence[Gauged], sites: np.ndarray) -> np.ndarray:
    """Measure each site with the constants that suit the other sites best."""
    trials = {}
    for darkness, share in itertools.product(_DARKNESSES, _SHARES):
        with mock.patch.multiple(width, _GAP_DARKNESS=darkness, _UNRESOLVED_SHARE=share):
            trials[darkness, share] = measure_all(cracks, Layout())
    rows = np.empty((len(cracks), 4))
    for site in np.unique(sites):
        own = sites == site
        _, chosen = min((score(tried[~own]).error_px, key) for key, tried in trials.items())
        rows[own] = trials[chosen][own]
        print(f"Without {site}: darkness {chosen[0]}, unresolved share {chosen[1]}")
    return rows


def report(title: str, rows: np.ndarray, sites: np.ndarray) -> None:
    """Print the score in all, by site, and for fine and wide cracks."""
    print(f"{title} ({len(rows)}): {score(rows)}")
    for site, count in zip(*np.unique(sites, return_counts=True), strict=True):
        print(f"  {site} ({count}): {score(rows[sites == site])}")
    for name, some in (("Under 3 px", rows[:, 0] < 3), ("From 3 px", rows[:, 0] >= 3)):
        print(f"  {name} ({some.sum()}): {score(rows[some])}")


def main() -> None:
    """Print the scores against the gauge."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one labelled set per subfolder")
    parser.add_argument("--layouts", action="store_true", help="vary the outline and the picture")
    parser.add_argument("--refit", action="store_true", help="leave out one site at a time")
    options = parser.parse_args()
    cracks = read_gauged(options.data)
    sites = np.array([crack.site for crack in cracks])
    report("As shipped", measure_all(cracks, Layout()), sites)
    if options.layouts:
        for each in itertools.product((1, 2, 4), (0, 40), (True, False)):
            print(f"{Layout(*each)}: {score(measure_all(cracks, Layout(*each)))}")
    if options.refit:
        report("Each site left out", leave_sites_out(cracks, sites), sites)


if __name__ == "__main__":
    main()
