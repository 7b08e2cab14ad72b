"""How `soffit run` grows with its input: memory, a sparse raster, and a night with nothing new."""

import argparse
import io
import shutil
import tarfile
import time
from pathlib import Path

import boto3
import inputs
import sqlalchemy as sa
from servers import site_with_servers, timed

from soffit.config.settings import load_settings
from soffit.infra.database import open_database
from soffit.infra.storage import open_source
from soffit.schemas.values import RunOptions
from soffit.tasks.ingest.ledger import ingest_source
from soffit.tasks.store.runs import recorded_run


def run(name: str, source: Path) -> None:
    with open_database(load_settings()) as engine, engine.connect() as connection:
        size = sa.text("SELECT pg_database_size(current_database())")
        before = connection.scalar(size)
        cost = timed("run", source, "--asset", name, "--gsd-mm", 1, memory=True)
        stored_mb = (connection.scalar(size) - before) / 1e6
    print(
        f"{name:40} {cost.seconds:7.1f} s {cost.peak_gb:5.2f} GB {stored_mb:6.0f} MB stored",
        flush=True,
    )
    shutil.rmtree(source)


def mosaics(folder: Path, sources: list[Path]) -> None:
    for layout in ("tiled", "stripped"):
        for side_px in (10_000, 31_623):
            path = folder / f"{layout}{side_px}/a.tif"
            inputs.write_mosaic(path, sources, side_px, tiled=layout == "tiled")
            run(f"{side_px**2 / 1e6:,.0f} MP, {layout}", path.parent)


def sparse(folder: Path, sources: list[Path]) -> None:
    for side_px in (8192, 100_000):
        path = inputs.write_mosaic(folder / f"sparse{side_px}/a.tif", sources[::-1], side_px, 8192)
        run(f"67 MP in a raster of {side_px:,} px square", path.parent)


def photos(folder: Path, sources: list[Path]) -> None:
    for count in (200, 2000):
        path = inputs.write_photos(folder / f"photos{count}", sources, count, (2000, 1500))
        run(f"{count:,} photos of 3 MP", path)


def quiet_night(*_: object) -> None:
    """The objects are entered in the ledger as done, without being scanned."""
    client, archive = boto3.client("s3"), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for number in range(100_000):
            (info := tarfile.TarInfo(f"{number // 1000}/DJI_{number:06}.JPG")).size = 1
            tar.addfile(info, io.BytesIO(b"x"))
    client.create_bucket(Bucket="known")
    unpack = {"snowball-auto-extract": "true"}  # MinIO makes an object of each member.
    client.put_object(Bucket="known", Key="a.tar", Body=archive.getvalue(), Metadata=unpack)
    source = open_source("s3://known", settings := load_settings())
    with open_database(settings) as engine, recorded_run(engine, source.uri, "", None) as first:
        listed = ingest_source(engine, source, first.id, "", RunOptions(), lambda _: False)
        assert listed.pending == 100_000
        with engine.begin() as connection:
            connection.exec_driver_sql("UPDATE soffit_store.files SET outcome = 'done'")
    start = time.perf_counter()
    list(client.get_paginator("list_objects_v2").paginate(Bucket="known"))
    listing = time.perf_counter() - start
    print(f"Listing 100,000 objects with boto3 {listing:.1f} s", end="; ")
    print(f"a run that finds nothing new in them {timed('run', source.uri).seconds:.1f} s")


def main() -> None:
    parts = {each.__name__: each for each in (mosaics, sparse, photos, quiet_night)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--photos", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    sources = inputs.real_photos(arguments.photos)
    with site_with_servers() as folder:
        for name in arguments.only:
            parts[name](folder, sources)


if __name__ == "__main__":
    main()
