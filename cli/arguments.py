"""The commands and their options."""

import datetime
import math
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any, NoReturn

from ..schemas.layers import LAYERS
from .workbench_arguments import add_workbench


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"soffit: {message} (see {self.prog} --help)\n")


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0.001 <= number <= 100_000:
        raise ArgumentTypeError(f"'{text}' is not a number from 0.001 to 100000, such as 1.5")
    return number


def _finite(text: str) -> float:
    if not re.fullmatch(r"[-+]?(\d{1,9}\.?\d*|\.\d+)", text):
        raise ArgumentTypeError(f"'{text}' is not a number, such as 86.5")
    return float(text)


def _money(text: str) -> float:
    if not re.fullmatch(r"\d{1,15}(\.\d{1,2})?", text):
        raise ArgumentTypeError(f"'{text}' is not an amount with no separators, such as 250000")
    return float(text)


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise ArgumentTypeError(f"'{text}' is not a port")
    return int(text)


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"'{text}' is not a date of the form 2026-05-31") from None


def _asset_id(text: str) -> str:
    if not text.strip() or not text.strip().isprintable():
        raise ArgumentTypeError("an asset's id must be printable text")
    return text.strip()


def build_parser() -> ArgumentParser:
    shared = ArgumentParser(add_help=False, argument_default=SUPPRESS)
    group = shared.add_argument_group("settings")
    group.add_argument("--home", type=Path, metavar="DIR", help="where the embedded database lives")
    group.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    parser = _Parser(
        "soffit",
        description="Turns drone and survey imagery into condition records per asset, in PostGIS.",
        parents=[shared],
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(under: Any, name: str, handler: str, text: str) -> ArgumentParser:  # noqa: ANN401
        command = under.add_parser(name, help=text, description=text, parents=[shared])
        command.set_defaults(handler=handler)
        return command

    demo = add(commands, "demo", "demo.demo", "run the pipeline on a generated survey")
    demo.add_argument("--no-serve", action="store_true", help="exit when done, and serve no map")

    run = add(commands, "run", "run.run", "take new imagery into PostGIS")
    run.add_argument("source", metavar="SOURCE", help="s3://bucket/prefix or a folder")
    run.add_argument("--inventory", metavar="FILE", help="import these assets first")
    run.add_argument("--asset", type=_asset_id, metavar="ID", help="the asset that the images show")
    run.add_argument("--date", type=_date, metavar="D", help="the survey's date, as 2026-05-31")
    run.add_argument(
        "--update", action="store_true", help="apply the options to earlier images too"
    )
    run.add_argument("--rescan", action="store_true", help="also what another bundle scanned")
    run.add_argument("--retry", action="store_true", help="also unchanged files that failed")

    serve = add(commands, "serve", "serve.serve", "serve the map and the API, and run every night")
    serve.add_argument("--host", metavar="ADDRESS", help="any but loopback needs sign-in")
    serve.add_argument("--port", type=_port, metavar="N")
    serve.add_argument("--map-only", action="store_true", help="no Prefect, and no nightly run")
    deploy = add(
        commands, "deploy", "deploy.deploy", "schedule the nightly run on your own Prefect"
    )
    deploy.add_argument("pool", metavar="POOL", help="the work pool that is to run it")
    worker = add(commands, "worker", "worker.worker", "join the Dask cluster, one worker per GPU")
    worker.add_argument("--address", metavar="IP", help="this machine's, if it has several")
    report = add(commands, "report", "report.report", "write an asset's inspection report")
    report.add_argument("asset", type=_asset_id, metavar="ASSET", help="its id")
    report.add_argument("file", type=Path, metavar="FILE", help="a .pdf or .html file")

    predict = add(
        commands, "predict", "predict.predict", "scan files into COCO JSON, with no database"
    )
    predict.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="images or folders")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="for findings.json")
    predict.add_argument("--overlays", action="store_true", help="also draw the findings")

    locate = add(commands, "locate", "locate.locate", "say where one pixel of an image is")
    locate.add_argument("image", type=Path, metavar="IMAGE")
    for name in ("col", "row"):
        locate.add_argument(
            name, type=_finite, metavar=name.upper(), help="0 is the first pixel's middle"
        )
    locate.add_argument(
        "--poses", type=Path, metavar="FILE", help="solved poses, if not found nearby"
    )
    locate.add_argument("--surface", type=Path, metavar="FILE", help="a DSM, or an OBJ or PLY mesh")
    locate.add_argument(
        "--height-m", type=_finite, metavar="Z", help="of a level surface, in the camera's datum"
    )
    locate.add_argument("--json", action="store_true", help="print it as JSON")

    for command in (run, predict, locate):
        scale = command.add_mutually_exclusive_group()
        scale.add_argument(
            "--gsd-mm", type=_positive, metavar="X", help="a pixel's size on the surface"
        )
        scale.add_argument(
            "--distance-m", type=_positive, metavar="X", help="from camera to surface"
        )
    for command in (run, predict):
        command.add_argument("--bundle", type=Path, metavar="DIR", help="another model bundle")
        command.add_argument(
            "--device", choices=("auto", "cpu", "cuda"), help="where the model runs"
        )

    export = add(commands, "export", "export.export", "write a layer to a file")
    export.add_argument("layer", choices=LAYERS, metavar="LAYER", help=", ".join(LAYERS))
    export.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help=".gpkg, .geojson, .parquet, .csv, .xlsx, or .xml for federal element data",
    )

    worklist = add(commands, "worklist", "worklist.worklist", "rank the assets, with work and cost")
    for command in (worklist, export):
        command.add_argument(
            "--budget", type=_money, metavar="X", help="of the worklist, only the work that fits"
        )
    add(commands, "assess", "worklist.assess", "apply a new profile or cost table, with no rescan")

    status = add(commands, "status", "status.status", "show runs, outcomes and failures")
    status.add_argument("--json", action="store_true", help="print it as JSON")

    inventory = commands.add_parser("inventory", help="the list of assets")
    actions = inventory.add_subparsers(metavar="ACTION", required=True)
    load = add(actions, "import", "inventory.import_file", "load or update assets")
    outlines = add(actions, "elements", "inventory.import_elements", "load outlines of elements")
    outlines.add_argument("--element-column", metavar="NAME", help="the column of elements")
    for command in (load, outlines):
        command.add_argument(
            "file", metavar="FILE", help="a table, a map layer, or a postgresql:// URL"
        )
    for command in (run, load, outlines):
        option = command.add_argument_group("inventory").add_argument
        option("--id-column", metavar="NAME", help="the column of asset ids")
        option("--layer", metavar="NAME", help="which layer, sheet or database table")
        option("--crs", metavar="CRS", help="of its coordinates, such as EPSG:32615")
        if command is not outlines:
            option("--lon-column", metavar="NAME", help="the column of longitudes, or eastings")
            option("--lat-column", metavar="NAME", help="the column of latitudes, or northings")

    assign = add(commands, "assign", "assign.assign", "give stored images an asset, with no rescan")
    assign.add_argument("asset", type=_asset_id, metavar="ASSET", help="its id")
    assign.add_argument("paths", nargs="+", metavar="PATH", help="files, folders or s3:// URIs")
    assign.add_argument("--all", action="store_true", help="in a folder, not only the unassigned")

    actions = commands.add_parser("db", help="the database").add_subparsers(
        metavar="ACTION", required=True
    )
    add(actions, "url", "database.url", "start the database if need be, and print its URL")
    add(actions, "stop", "database.stop", "stop the embedded database")
    for name, text in (
        ("backup", "write the database and the home's bundles to one file"),
        ("restore", "fill a new home or an empty database from a backup"),
    ):
        add(actions, name, f"backup.{name}", text).add_argument("file", type=Path, metavar="FILE")
    gis = add(actions, "gis", "database.gis", "let QGIS read the embedded database")
    gis.add_argument("--port", type=_port, default=5470, metavar="N", help="on loopback")
    gis.add_argument("--off", action="store_true", help="close that port again")

    actions = add(commands, "users", "users.show", "who may sign in").add_subparsers(
        metavar="ACTION"
    )
    adding = add(actions, "add", "users.add", "add a user, or set a new password and role")
    adding.add_argument("--role", choices=("viewer", "reviewer"), default="viewer")
    for command in (adding, add(actions, "remove", "users.remove", "remove a user")):
        command.add_argument("name", metavar="NAME")
    add_workbench(commands, add)
    return parser
