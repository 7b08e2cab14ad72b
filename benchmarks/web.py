"""Times `soffit serve` over HTTP, on 10,000 assets with a million defects.

The rows are generated in SQL, over five degrees by four. One asset has 20,000 of the defects, and
is among those that are asked for.
"""

import argparse
import http.client
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from soffit.config.settings import Settings
from soffit.infra.database import open_database
from soffit.infra.postgres import EmbeddedPostgres

GOAL_MS = 200
FILL = """
SET search_path = soffit_store, public; SET session_replication_role = replica; SELECT setseed(0);
INSERT INTO assets (id, asset_id, name, in_inventory, geom, reach)
SELECT n, 'B-' || n, 'Bridge ' || md5(n::text), true, box, box FROM (
    SELECT n, ST_Expand(ST_Point(random() * 5 - 96, random() * 4 + 43, 4326), 5e-4, 6e-5) AS box
    FROM generate_series(1, :assets) n) t;
INSERT INTO images (id, sha256, bundle, facts, file_date, date)
SELECT id, id, 'b', '{}', now(), now() FROM assets;
INSERT INTO surveys (id, asset, date, last_date, date_assumed, defect_count)
SELECT id, id, now(), now(), false, 100 FROM assets;
INSERT INTO plans (asset, survey, worst_state, possible_state, defect_count, suspected_count,
    review_count, priority, cost, currency, action, reason, kinds)
SELECT id, id, 1 + id % 3, 3, 100, 0, 1, random() * 100, 5000, 'USD', 'Seal cracks', 'A reason',
    ARRAY(SELECT format('%s|%s|%s|', c, s, 1 + id % 3)
        FROM unnest('{crack,spalling,leakage,corrosion}'::text[]) c,
            unnest('{light,medium,""}'::text[]) s)
FROM assets;
INSERT INTO quantities (asset, element, unit, total_quantity, cs1, cs2, cs3, defect_count)
SELECT id, 'deck', 'ft2', 9000, 8000, 900, 100, 100 FROM assets;
INSERT INTO findings (id, image, asset, defect, defect_class, score, samples_px, sample_spacing_px,
    method, length_m, max_width_mm, lon, lat, geom)
SELECT n, id, id, n, 'crack', 0.9, '', 8, 'georeferenced', 1, 2, ST_X(at), ST_Y(at),
    ST_Multi(ST_Buffer(at, 4e-6, 4)) FROM (
    SELECT n, a.id, ST_Translate(point, (random() - 0.5) * 1e-3, (random() - 0.5) * 1.2e-4) AS at
    FROM generate_series(1, :defects) n JOIN assets a
        ON a.id = CASE WHEN n <= :defects / 50 THEN 1
            ELSE 1 + n::bigint * (:assets - 1) / :defects END) t;
INSERT INTO defects (id, asset, survey, best_finding, state, possible_state, change, consequence)
SELECT id, asset, asset, id, 1 + id % 3, 3, 'new', random() * 100 FROM findings;
ANALYZE
"""


def tile(layer: str, zoom: int, lon: float, lat: float) -> str:
    y = 0.5 - np.arcsinh(np.tan(np.radians(lat))) / (2 * np.pi)
    return f"/tiles/{layer}/{zoom}/{int(2**zoom * (lon / 360 + 0.5))}/{int(2**zoom * y)}.pbf"


def requests(places: list[tuple[int, float, float]]) -> dict[str, list[str]]:
    filters = ("", "?kind=crack&state=3", "?since=2020-01-01&review=none")
    chosen = list(enumerate(places))
    return {
        "Asset tiles, zoom 3 to 18": [
            tile("assets", 3 + n % 16, *p[1:]) + filters[n % 3] for n, p in chosen
        ],
        "Defect tiles, zoom 15 to 22": [
            tile("defects", 15 + n % 8, *p[1:]) + filters[n % 3] for n, p in chosen
        ],
        "The worklist": [f"/worklist{(*filters, f'?q={p[0]}')[n % 4]}" for n, p in chosen],
        "An asset's page": [f"/assets/{p[0]}" for p in places],
        "The map's page": ["/"] * 20,
        "The review queue": ["/review"] * 20,
    }


def timed_ms(server: http.client.HTTPConnection, path: str) -> float:
    start = time.perf_counter()
    server.request("GET", path)
    (answer := server.getresponse()).read()
    if answer.status != 200:
        raise RuntimeError(f"{path} gave {answer.status}")
    return 1000 * (time.perf_counter() - start)


def measure(settings: Settings, assets: int, defects: int) -> bool:
    with open_database(settings) as engine, engine.begin() as connection:
        connection.execute(sa.text(FILL), {"assets": assets, "defects": defects})
        query = (
            "SELECT id, ST_X(point), ST_Y(point) FROM assets ORDER BY id > 1, random() LIMIT 200"
        )
        places = [tuple(row) for row in connection.execute(sa.text(query))]
    command = [
        Path(sys.executable).with_name("soffit"),
        "serve",
        "--home",
        settings.home,
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            server, worst = (
                http.client.HTTPConnection(process.stdout.readline().split("//")[1].strip()),
                0.0,
            )
            timed_ms(server, "/runs")  # It waits for the start.
            for name, paths in requests(places).items():
                median, most, slowest = np.percentile(
                    [timed_ms(server, p) for p in paths], [50, 95, 100]
                )
                print(f"{name}: median {median:.0f} ms, p95 {most:.0f}, slowest {slowest:.0f}")
                worst = max(worst, most)
        finally:
            process.kill()
    return worst < GOAL_MS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=10_000)
    parser.add_argument("--defects", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(home=Path(folder))
        try:
            return 0 if measure(settings, arguments.assets, arguments.defects) else 1
        finally:
            EmbeddedPostgres(settings).stop()


if __name__ == "__main__":
    sys.exit(main())
