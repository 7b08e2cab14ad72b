"""Times `soffit inventory import` of 620,000 bridges and `soffit export` of a million defects.

The bridges are generated, with as many columns and about as many bytes each as the NBI's.
CPU time is the command's and the database server's; memory is the command's peak.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import shapely
from generated import fill, scratch_home
from pyogrio.raw import write_arrow

from soffit.config.settings import Settings
from soffit.infra.database import open_database
from soffit.infra.postgres import EmbeddedPostgres

LIMIT_S, BRIDGES, DEFECTS, NBI_COLUMNS = 60, 620_000, 1_000_000, 123
IMPORTS, EXPORTS = ("txt", "csv", "gpkg"), ("gpkg", "csv", "parquet", "geojson", "xlsx")
_TEXTS = ("FEATURES_DESC_006A", "FACILITY_CARRIED_007", "LOCATION_009")
# A child starts with its parent's peak, so a small process stands between this one and the command.
_MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""


def packed(degrees: np.ndarray) -> np.ndarray:
    """Return angles in the NBI's form, DDDMMSSss."""
    minutes, hundredths = np.divmod((abs(degrees) * 360_000).astype(int), 6000)
    return minutes // 60 * 1_000_000 + minutes % 60 * 10_000 + hundredths


def write_bridges(path: Path, count: int, year: int = 0) -> Path:
    """Write an inventory in the format of its extension. Another `year` has other traffic."""
    rng, is_nbi = np.random.default_rng(0), path.suffix == ".txt"
    lon, lat = rng.uniform(-124, -68, count), rng.uniform(26, 49, count)
    quote = "'" if is_nbi else ""
    columns = {
        "STATE_CODE_001": 1 + np.arange(count) * 56 // count,
        "STRUCTURE_NUMBER_008": [f"{number:015}" for number in range(count)],
        **{
            name: [f"{quote}COUNTY ROAD {n}{quote}" for n in rng.integers(99_999, size=count)]
            for name in _TEXTS
        },
        **({"LAT_016": packed(lat), "LONG_017": packed(lon)} if is_nbi else {"y": lat, "x": lon}),
        "DETOUR_KILOS_019": rng.integers(200, size=count),
        "ADT_029": rng.integers(90_000, size=count) + year,
        "STRUCTURE_KIND_043A": rng.integers(10, size=count),
        "STRUCTURE_LEN_MT_049": rng.integers(61, 3000, count) / 10,
        "DECK_WIDTH_MT_052": rng.integers(40, 300, count) / 10,
        "DECK_STRUCTURE_TYPE_107": rng.integers(10, size=count),
        "SURFACE_TYPE_108A": rng.integers(10, size=count),
    }
    for number in range(len(columns), NBI_COLUMNS):
        values = rng.integers(10 ** (1, 1, 2, 4)[number % 4], size=count, dtype=np.int32)
        columns[f"OTHER_ITEM_NO_{number:03}"] = values
    table = pa.table(columns)
    if path.suffix == ".gpkg":
        table = table.append_column("geom", pa.array(shapely.to_wkb(shapely.points(lon, lat))))
        write_arrow(table, path, geometry_name="geom", geometry_type="Point", crs="EPSG:4326")
    else:
        style = "none" if is_nbi else "needed"
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style=style))
    return path


def server_cpu_s(settings: Settings) -> float:
    """Return the CPU seconds of the database server's processes that have ended."""
    time.sleep(0.5)
    pid = (EmbeddedPostgres(settings).data / "postmaster.pid").read_text().split()[0]
    ticks = Path("/proc", pid, "stat").read_text().split()[15:17]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def timed(settings: Settings, name: str, *arguments: str | Path) -> float:
    """Run a command, print its row of the table, and return its seconds by the clock."""
    soffit = [Path(sys.executable).with_name("soffit"), "--home", settings.home, *arguments]
    before_s, start = server_cpu_s(settings), time.perf_counter()
    used = subprocess.check_output([sys.executable, "-c", _MEASURE, *soffit])
    seconds, (cpu_s, peak_kb) = time.perf_counter() - start, map(float, used.split())
    cpu = f"{cpu_s:.1f} + {server_cpu_s(settings) - before_s:.1f}"
    print(f"| {name} | {seconds:.1f} | {cpu} | {peak_kb / 1000:,.0f} |", flush=True)
    return seconds


def imports(count: int, suffixes: list[str]) -> Iterator[float]:
    """Time an import from each format, and the NBI's again, unchanged and then all changed."""
    for suffix in suffixes:
        with scratch_home() as settings, open_database(settings):
            path = write_bridges(settings.home / f"bridges.{suffix}", count)
            name, command = f"Import {count:,} bridges", ("inventory", "import", path)
            yield timed(settings, f"{name}, .{suffix}", *command)
            if suffix == "txt":
                yield timed(settings, f"{name} again, unchanged", *command)
                write_bridges(path, count, year=1)
                yield timed(settings, f"{name} again, all changed", *command)


def exports(count: int, suffixes: list[str]) -> Iterator[float]:
    """Time an export of the defects to each format."""
    if not suffixes:
        return
    with scratch_home() as settings:
        with open_database(settings) as engine, engine.begin() as connection:
            fill(connection, max(count // 100, 2), count)
        for suffix in suffixes:
            path = settings.home / f"defects.{suffix}"
            yield timed(settings, f"Export {count:,} defects, .{suffix}", "export", "defects", path)
            path.unlink()


def main() -> int:
    """Print the table, and fail if any command took a minute."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="0.1 for a tenth of the rows")
    parser.add_argument("--imports", nargs="*", choices=IMPORTS, default=IMPORTS)
    parser.add_argument("--exports", nargs="*", choices=EXPORTS, default=EXPORTS)
    arguments = parser.parse_args()
    print("| | Seconds | CPU seconds, command + server | Memory, MB |\n|---|---|---|---|")
    seconds = [
        *imports(round(BRIDGES * arguments.scale), arguments.imports),
        *exports(round(DEFECTS * arguments.scale), arguments.exports),
    ]
    return 0 if max(seconds, default=0) < LIMIT_S else 1


if __name__ == "__main__":
    sys.exit(main())
