"""Times what users wait for on the command line, with the servers up."""

import argparse
from pathlib import Path

import boto3
import inputs
from servers import site_with_servers, timed


def best(*arguments: object) -> float:
    return min(timed(*arguments).seconds for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, metavar="FOLDER")
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    sources, count = inputs.real_photos(arguments.photos), arguments.count

    def show(name: str, figure: float, goal: object = "") -> None:
        print(f"{name:50} {figure:7.2f} {goal:>5}", flush=True)

    with site_with_servers() as folder:
        small = inputs.write_photos(folder / "small", sources, 1, (640, 480))
        photos = inputs.write_photos(folder / "photos", sources, count, (4000, 3000))
        bucket = boto3.resource("s3").create_bucket(Bucket="survey")
        for path in photos.iterdir():
            bucket.upload_file(str(path), path.name)

        print(f"{'':50} Seconds  Goal")
        show("--help", best("--help"), 0.3)
        show("predict, one small image", best("predict", small, "--out", folder / "out"), 3)
        predict = timed("predict", photos, "--out", folder / "out", "--gsd-mm", 1).seconds
        show(f"predict, {count} photos of 12 MP", predict)
        run = timed("run", "s3://survey", "--asset", "A", "--gsd-mm", 1).seconds
        show("run, the same from S3 to PostGIS", run)
        show("  as a multiple of predict", run / predict, 1.3)
        show("run, nothing new", best("run", "s3://survey"), 5)
        for command in ("status", "worklist", "assess"):
            show(command, best(command))
        show("report as PDF", best("report", "A", folder / "a.pdf"))
        show("export findings", best("export", "findings", folder / "a.gpkg"))


if __name__ == "__main__":
    main()
