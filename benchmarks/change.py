"""Counts the changes that Soffit invents, and those that it tells, on real walls shot again.

Each wall is surveyed twice, from another viewpoint, in another light and with another blur: once
with nothing changed, and once with cracks drawn in, lengthened, widened and painted out.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import cv2
import geopandas
import numpy as np
import shapely
from known import reshot, with_crack
from numpy.random import Generator

import soffit
from soffit.config.settings import Settings, load_settings
from soffit.infra.postgres import EmbeddedPostgres
from soffit.models.datasets.synthetic import crack_path

SIDE_PX, GSD_MM = 2400, 0.4
DATES = "2024-05-31", "2026-05-31"
CHANGES = {"new", "grown", "partly_gone", "looks_gone", "gone", "returned"}
# The share of its length and the times its width that a drawn crack has in each year.
DRAWN = {
    "drawn in": ((0, 1), (1, 1)),
    "lengthened": ((0.6, 1), (1, 1)),
    "widened": ((1, 1), (1, 2)),
    "painted out": ((1, 1), (0, 1)),
}
TOLD_AS = {
    "drawn in": {"new", "grown"},  # One that meets another crack makes that longer.
    "lengthened": {"grown"},
    "widened": {"grown"},
    "painted out": {"partly_gone", "looks_gone", "gone"},
    "real, painted out": {"partly_gone", "looks_gone", "gone"},
}
Truth = list[tuple[str, str, str, shapely.Geometry]]  # Asset, kind, date, and the crack's pixels.


def read_wall(path: Path, side_px: int = SIDE_PX) -> np.ndarray:
    """Read a photo or a mask, reduced until its long side is `side_px`."""
    rgb = cv2.imread(str(path))[..., ::-1]
    factor = min(side_px / max(rgb.shape), 1)
    return cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def write_surveys(
    folder: Path, before: np.ndarray, after: np.ndarray, rng: Generator
) -> np.ndarray:
    """Write an asset's two surveys, and return the homography from the first to the second."""
    again, matrix = reshot(after, rng)
    before = cv2.add(before, rng.integers(0, 2, before.shape, np.uint8))  # Or it is a duplicate.
    for date, rgb in zip(DATES, (before, again), strict=True):
        (place := folder / date).mkdir(parents=True)
        notes = (
            f'asset = "{folder.name}"\ndate = {date}\ngsd_mm = {GSD_MM}\nmaterial = "reinforced"'
        )
        (place / "survey.toml").write_text(notes)
        cv2.imwrite(str(place / "a.jpg"), rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])
    return matrix


def write_drawn(folder: Path, rgb: np.ndarray, cracked: np.ndarray, rng: Generator) -> Truth:
    """Write two surveys with each change in `DRAWN`, clear of each other and of `cracked`."""
    size, years, drawn = np.array(rgb.shape[1::-1]), [rgb, rgb], {}
    taken = cv2.distanceTransform(np.uint8(~cracked), cv2.DIST_L2, 3) < 60
    for kind, both in DRAWN.items():
        for _ in range(200):
            start, turn = rng.uniform(0.15, 0.85, 2) * size, rng.uniform(0, 2 * np.pi)
            end = start + rng.uniform(0.18, 0.3) * size.max() * np.array(
                [np.cos(turn), np.sin(turn)]
            )
            path = crack_path(rng, start, end, 0.15)
            if (abs(path / size - 0.5) < 0.36).all() and not taken[*path.astype(int).T[::-1]].any():
                break
        else:
            continue
        cv2.polylines(taken.view(np.uint8), [path.astype(np.int32)], False, 1, 200)
        width_px, darkness = rng.uniform(2, 4), rng.uniform(0.5, 0.8)
        for year, (share, wider) in enumerate(both):
            part = path[: int(share * len(path))]
            years[year] = with_crack(years[year], part, wider * width_px, darkness)
        drawn[kind] = path
    matrix = write_surveys(folder, *years, rng)
    return [
        (folder.name, kind, DATES[0], shapely.LineString(path))
        if kind == "painted out"
        else (
            folder.name,
            kind,
            DATES[1],
            shapely.LineString(cv2.perspectiveTransform(path[None], matrix)[0]),
        )
        for kind, path in drawn.items()
    ]


def write_painted(folder: Path, rgb: np.ndarray, cracked: np.ndarray, rng: Generator) -> Truth:
    """Write two surveys between which a wall's own cracks are filled from the surface around."""
    brush = cv2.dilate(np.uint8(cracked), np.ones((15, 15), np.uint8))
    write_surveys(folder, rgb, cv2.inpaint(rgb, brush, 5, cv2.INPAINT_TELEA), rng)
    count, parts = cv2.connectedComponents(brush)
    longest = parts == 1 + np.bincount(parts.ravel(), minlength=count)[1:].argmax()
    points = np.argwhere(longest & cracked)[::50, ::-1]
    return [(folder.name, "real, painted out", DATES[0], shapely.multipoints(points))]


def told(
    truth: Truth, findings: geopandas.GeoDataFrame, defects: geopandas.GeoDataFrame
) -> list[tuple[str, str, str]]:
    """Return each change's asset and kind, and what is said of the defect that lies most on it."""
    change_of, said = dict(zip(defects["id"], defects["change"], strict=True)), []
    for asset, kind, date, crack in truth:
        rows = findings[(findings["asset_id"] == asset) & (findings["date"].astype(str) == date)]
        points = shapely.points(shapely.get_coordinates(crack))
        on = Counter[int]()
        for row in rows[rows["counted"] & (rows["class"] == "crack")].itertuples():
            on[row.defect_id] += int(
                shapely.dwithin(shapely.from_wkt(row.outline_px), points, 8).sum()
            )
        said.append((asset, kind, change_of[max(on, key=on.__getitem__)] if +on else "not found"))
    return said


def report(said: Iterable[tuple[str, str, str]], defects: geopandas.GeoDataFrame) -> None:
    """Print both figures."""
    same = defects[defects["asset_id"].str.endswith("same") & ~defects["suspected"]]
    changed = same["change"].isin(CHANGES) | same["worsened"]
    print(f"With nothing changed: {changed.sum()} of {len(same)} defects are said to change")
    print(f"  {dict(Counter(same['change']))}")
    for kind, right in TOLD_AS.items():
        answers = Counter(answer for _, each, answer in said if each == kind)
        count = sum(answers[each] for each in right)
        print(f"{kind}: {count} of {answers.total()} told. {dict(answers)}")


def main() -> None:
    """Run the surveys of a labelled set's photos through Soffit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("walls", type=Path, help="a folder with `images` and their crack `masks`")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the surveys and home in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        folder.chmod(0o755)
        truth, rng = [], np.random.default_rng(arguments.seed)
        for path in sorted((arguments.walls / "images").iterdir()):
            rgb, place = read_wall(path), folder / "in" / path.stem
            mask = cv2.imread(str(arguments.walls / f"masks/{path.stem}.png"), cv2.IMREAD_GRAYSCALE)
            cracked = (
                cv2.resize(np.float32(mask > 0), rgb.shape[1::-1], interpolation=cv2.INTER_AREA) > 0
            )
            write_surveys(Path(f"{place} same"), rgb, rgb, rng)
            truth += write_drawn(Path(f"{place} drawn"), rgb, cracked, rng)
            truth += write_painted(Path(f"{place} painted"), rgb, cracked, rng)
        site = {"home": folder / "home", "cache_dir": load_settings().cache}
        try:
            soffit.run(folder / "in", **site)
            findings, defects = (
                soffit.read_layer(name, **site) for name in ("findings", "defects")
            )
        finally:
            EmbeddedPostgres(Settings(**site)).stop()
    report(told(truth, findings, defects), defects)


if __name__ == "__main__":
    main()
