"""The demo's three footbridges, flown in two years. None of them exists."""

import datetime
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj
import shapely
from rasterio import Affine

from ....config.progress import Progress
from . import surfaces
from .files import write_mosaic, write_photo
from .surfaces import Point

DATES = (datetime.date(2025, 5, 14), datetime.date(2026, 5, 19))
DISTANCE_M = 3.0  # From the drone to the deck.
GSD_M = 0.0015
_CRS = "EPSG:32615"  # Near its central meridian, where grid north is true north.
_SHAPE, _BANK_PX = (1900, 3800), 200
_PHOTO_PX = 2400


@dataclass(frozen=True)
class Crack:
    ends: tuple[Point, Point]
    widths_mm: tuple[float, float]  # On each date; 0 before it opens.
    shares: tuple[float, float] = (1, 1)  # Of its full length.


@dataclass(frozen=True)
class Bridge:
    asset_id: str
    name: str
    corner: Point  # Of its imagery, in `_CRS`.
    heading: float  # Of the top of its imagery, in degrees from north.
    cracks: tuple[Crack, ...] = ()
    spall: Point | None = None  # On the second date.
    photos: bool = False  # Otherwise an orthomosaic.

    @property
    def transform(self) -> Affine:
        cos, sin = (
            GSD_M * np.cos(np.radians(self.heading)),
            GSD_M * np.sin(np.radians(self.heading)),
        )
        return Affine(cos, -sin, self.corner[0], -sin, -cos, self.corner[1])


BRIDGES = (
    Bridge(
        "DEMO-1",
        "Mill Creek footbridge",
        (500_200, 4_980_000),
        25,
        (
            Crack(((820, 420), (640, 1480)), (3.0, 8.0), (0.6, 1)),
            Crack(((1500, 700), (2350, 560)), (2.0, 2.5)),
            Crack(((3350, 450), (3480, 1150)), (0, 3.5)),
        ),
        spall=(2950, 1180),
    ),
    Bridge(
        "DEMO-2",
        "Quarry Path crossing",
        (500_650, 4_980_300),
        -40,
        (
            Crack(((1850, 450), (1980, 1300)), (1.6, 2.2)),
            Crack(((300, 1250), (950, 1050)), (0, 1.6)),
        ),
        photos=True,
    ),
    Bridge("DEMO-3", "Orchard Walk footbridge", (499_700, 4_980_500), 80),
)


def generate(folder: Path, progress: Progress) -> tuple[Path, Path]:
    """The folder of imagery and the inventory. They are made once, and are the same every time."""
    if not folder.exists():
        progress.stage("Generating a survey", len(BRIDGES) * len(DATES))
        draft = folder.with_suffix(".part")
        shutil.rmtree(draft, ignore_errors=True)
        for seed, bridge in enumerate(BRIDGES):
            sound = surfaces.deck(np.random.default_rng(seed), _SHAPE, _BANK_PX)
            for visit, date in enumerate(DATES):
                _fly(bridge, _weathered(bridge, sound, visit), draft / "imagery" / str(date), date)
                progress.advance(1)
        collection = {"type": "FeatureCollection", "features": [_feature(b) for b in BRIDGES]}
        (draft / "bridges.geojson").write_text(json.dumps(collection, indent=1))
        draft.rename(folder)
    return folder / "imagery", folder / "bridges.geojson"


def _weathered(bridge: Bridge, sound: np.ndarray, visit: int) -> np.ndarray:
    rgb = sound.copy()
    for seed, crack in enumerate(bridge.cracks):
        if width_px := crack.widths_mm[visit] / 1000 / GSD_M:
            surfaces.add_crack(
                np.random.default_rng(seed), rgb, crack.ends, width_px, crack.shares[visit]
            )
    if bridge.spall and visit:
        surfaces.add_spall(np.random.default_rng(0), rgb, bridge.spall, 260)
    return cv2.convertScaleAbs(rgb, alpha=(1.0, 0.92)[visit])  # Another day's light.


def to_degrees(bridge: Bridge, x: float, y: float) -> tuple[float, float]:
    transformer = pyproj.Transformer.from_crs(_CRS, 4326, always_xy=True)
    return transformer.transform(*(np.reshape(bridge.transform[:6], (2, 3)) @ (x, y, 1)).tolist())


def _fly(bridge: Bridge, rgb: np.ndarray, folder: Path, date: datetime.date) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not bridge.photos:
        write_mosaic(folder / f"{bridge.asset_id}_ortho.tif", rgb, _CRS, bridge.transform, date)
        return
    tags = {
        "RelativeAltitude": DISTANCE_M,
        "GimbalYawDegree": bridge.heading,
        "GimbalPitchDegree": -90,
        "GimbalRollDegree": 0,
        "CalibratedFocalLength": DISTANCE_M / GSD_M,
    }
    for number, left in enumerate((0, _SHAPE[1] - _PHOTO_PX), 1):
        below = to_degrees(bridge, left + _PHOTO_PX / 2, _SHAPE[0] / 2)
        write_photo(
            folder / f"DJI_{number:04}.JPG", rgb[:, left : left + _PHOTO_PX], below, date, tags
        )


def _feature(bridge: Bridge) -> dict[str, Any]:
    slab_px = shapely.box(0, _BANK_PX, _SHAPE[1], _SHAPE[0] - _BANK_PX)
    outline = shapely.Polygon([to_degrees(bridge, x, y) for x, y in slab_px.exterior.coords])
    properties = {"asset_id": bridge.asset_id, "name": bridge.name}
    return {"type": "Feature", "properties": properties, "geometry": outline.__geo_interface__}
