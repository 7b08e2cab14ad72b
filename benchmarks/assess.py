"""Times grading, assessing and reviewing one asset, at two sizes, on a real embedded PostGIS.

The findings are generated: two surveys of one deck, each of overlapping mosaics, the second half a
metre out of place. Every defect is in both, and over a quarter are in two mosaics of each.
The mosaics have no pixels, so comparing them is not timed here, but in change.py.
"""

import argparse
import datetime
import os
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import shapely
import sqlalchemy as sa
from fastapi.testclient import TestClient

from soffit.config.grading import Rules
from soffit.config.progress import Progress
from soffit.config.settings import Settings
from soffit.infra.database import open_database
from soffit.infra.postgres import EmbeddedPostgres
from soffit.infra.storage import Folder
from soffit.models.datasets.synthetic import crack_path
from soffit.schemas.tables import assets, defects, files
from soffit.schemas.values import (
    CrackSize,
    Finding,
    Georeference,
    ImageMetadata,
    Outcome,
    Overrides,
    SourceFile,
)
from soffit.tasks.assess.rules import load_rules
from soffit.tasks.assess.stage import update_records
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.georeference.stage import georeference_images
from soffit.tasks.scan.process_file import save_scan
from soffit.tasks.scan.scan_file import ScanResult
from soffit.tasks.store.runs import recorded_run
from soffit.web.app import create_app

GSD_M, CELL_PX, ROWS, COLUMNS, STEP = 0.002, 500, 20, 25, 19  # A defect in each cell of a mosaic.


def finding(row: int, column: int, first_column: int) -> Finding:
    rng = np.random.default_rng([row, column])
    start, end = (
        rng.uniform(60, CELL_PX - 60, (2, 2)) + np.array([column - first_column, row]) * CELL_PX
    )
    if rng.random() < 0.2:
        return Finding("spalling", 0.9, as_multipolygon(shapely.Point(start).buffer(50, 4)))
    line = shapely.MultiLineString(
        [shapely.LineString(crack_path(rng, start, end, 0.15)).simplify(1)]
    )
    size = CrackSize(line, *(rng.uniform(1, 5) + np.array([0, -0.5, 0.5] * 2)).tolist())
    return Finding("crack", 0.9, as_multipolygon(line.buffer(4, 1)), None, "light", size)


def fill(engine: sa.Engine, folder: Path, asset_id: str, count: int) -> None:
    size = (COLUMNS * CELL_PX, ROWS * CELL_PX)
    with recorded_run(engine, str(folder), "benchmark", None) as run:
        for mosaic in range(count // (2 * ROWS * COLUMNS)):
            first = mosaic * STEP
            found = [finding(r, first + c, first) for r, c in np.ndindex(ROWS, COLUMNS)]
            for year in (2025, 2026):
                east = 500_000 + first * CELL_PX * GSD_M + (year - 2025) / 2
                place = Georeference("EPSG:32615", (GSD_M, 0, east, 0, -GSD_M, 5_000_000))
                date, uri = datetime.date(year, 5, 1), f"{folder}/{asset_id}-{year}-{mosaic}.tif"
                file, frame = SourceFile(uri, "1", date, Outcome.DONE), shapely.box(0, 0, *size)
                metadata = ImageMetadata(*size, date, place)
                scanned = ScanResult(
                    metadata, as_multipolygon(frame), found, b"", None, Path(os.devnull)
                )
                with engine.begin() as connection:
                    image = save_scan(
                        connection, uri, "benchmark", file, Overrides(asset_id), scanned
                    )
                    row = {"uri": uri, "stem": uri, "sidecars": [], "modified_on": date}
                    connection.execute(files.insert().values(image=image, outcome="done", **row))
        georeference_images(engine, Folder(folder), [], run.id, folder, Progress())


def timed_publish(engine: sa.Engine, rules: Rules) -> float:
    start = time.perf_counter()
    with engine.begin() as connection:
        update_records(connection, rules, Progress())
    return time.perf_counter() - start


def timed_reviews(engine: sa.Engine, settings: Settings) -> dict[str, float]:
    """Return the median and the longest milliseconds of 20 verdicts and their undoing, by HTTP."""
    with engine.connect() as connection:
        ids = connection.scalars(sa.select(defects.c.id).order_by(defects.c.id)).all()
    web, seconds = TestClient(create_app(engine, settings), base_url="http://127.0.0.1"), []
    verdicts = cycle(
        [{"action": "confirm"}, {"action": "reject"}, {"action": "state", "value": "1"}]
    )
    for key, verdict in zip(ids[:: len(ids) // 20], verdicts, strict=False):
        for each in (verdict, {"action": "undo"}):
            start = time.perf_counter()
            web.post(f"/defects/{key}/review", json=each).raise_for_status()
            seconds.append(time.perf_counter() - start)
    return {"median": 1000 * float(np.median(seconds)), "longest": 1000 * max(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[5000, 50_000], help="of findings")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            settings = Settings(home=Path(folder))
            try:
                with open_database(settings) as engine:
                    fill(engine, Path(folder), "A", count)
                    first = timed_publish(engine, load_rules(settings))
                    with engine.begin() as connection:
                        connection.execute(assets.update().values(stale=True))
                        merged = connection.scalar(sa.select(sa.func.count(defects.c.id)))
                    again = timed_publish(engine, load_rules(settings))
                    reviews = timed_reviews(engine, settings)
            finally:
                EmbeddedPostgres(settings).stop()
        print(
            f"{count:,} findings, {merged:,} defects: grading and assessing {first:.1f} s, ", end=""
        )
        print(f"assessing alone {again:.1f} s")
        print("A review: {median:.0f} ms, and at most {longest:.0f}".format(**reviews))


if __name__ == "__main__":
    main()
