"""Times what users wait for on the command line, with the servers up."""

import argparse
import timeit
from pathlib import Path

import boto3
import inputs
from servers import site_with_servers, timed

import soffit


def best(*arguments: object) -> float:
    return min(timed(*arguments).seconds for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, metavar="FOLDER")
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    sources, count = inputs.real_photos(arguments.photos), arguments.count

    def show(name: str, figure: float) -> None:
        print(f"{name:50} {figure:7.2f}", flush=True)

    with site_with_servers() as folder:
        small = inputs.write_photos(folder / "small", sources, 1, (640, 480))
        photos = inputs.write_photos(folder / "photos", sources, count, (4000, 3000))
        bucket = boto3.resource("s3").create_bucket(Bucket="survey")
        for path in photos.iterdir():
            bucket.upload_file(str(path), path.name)

        print(f"{'':50} Seconds")
        show("--help", best("--help"))
        show("predict, one small image", best("predict", small, "--out", folder / "out"))
        predict = timed("predict", photos, "--out", folder / "out", "--gsd-mm", 1).seconds
        show(f"predict, {count} photos of 12 MP", predict)
        run = timed("run", "s3://survey", "--asset", "A", "--gsd-mm", 1).seconds
        show("run, the same from S3 to PostGIS", run)
        show("  as a multiple of predict", run / predict)
        show("run, nothing new", best("run", "s3://survey"))
        for command in ("status", "worklist", "assess"):
            show(command, best(command))
        show("report as PDF", best("report", "A", folder / "a.pdf"))
        show("export findings", best("export", "findings", folder / "a.gpkg"))
        calls = {
            "predict, one small image": lambda: soffit.predict(small),
            "run, nothing new": lambda: soffit.run("s3://survey"),
            "read_layer('findings')": lambda: soffit.read_layer("findings"),
        }
        for name, call in calls.items():
            show(f"In Python: {name}", min(timeit.repeat(call, repeat=3, number=1)))


if __name__ == "__main__":
    main()
