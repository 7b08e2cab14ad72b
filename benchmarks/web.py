"""Times `soffit serve` over HTTP, on 10,000 assets with a million defects.

One asset has 20,000 of the defects, and is among those that are asked for.
"""

import argparse
import http.client
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from generated import fill, scratch_home

from soffit.config.settings import Settings
from soffit.infra.database import open_database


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


def measure(settings: Settings, assets: int, defects: int) -> None:
    with open_database(settings) as engine, engine.begin() as connection:
        fill(connection, assets, defects)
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
            server = http.client.HTTPConnection(process.stdout.readline().split("//")[1].strip())
            timed_ms(server, "/runs")  # It waits for the start.
            for name, paths in requests(places).items():
                median, most, slowest = np.percentile(
                    [timed_ms(server, p) for p in paths], [50, 95, 100]
                )
                print(f"{name}: median {median:.0f} ms, p95 {most:.0f}, slowest {slowest:.0f}")
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=10_000)
    parser.add_argument("--defects", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with scratch_home() as settings:
        measure(settings, arguments.assets, arguments.defects)


if __name__ == "__main__":
    main()
