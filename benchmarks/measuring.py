"""How well Soffit, as shipped, measures drawn cracks and merges overlapping views of real ones."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import known
import numpy as np

WIDTHS_PX, EACH = (0.5, 1, 2, 3, 4, 6, 8, 11, 14), 20
# On this photo, the 50 mm of the gauge span 342 px. The wall says 0.95 to 1.10 mm.
WRITTEN, WRITTEN_GSD_MM = "image_0000639.jpg", 0.146


def predict(source: Path, *options: str) -> dict[Path, list[dict[str, Any]]]:
    """Run `soffit predict`, and return the findings that count in each image."""
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("soffit"), "predict", source, "--out", out]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
        coco = json.loads(Path(out, "findings.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    by_image = defaultdict(list)
    for each in coco["annotations"]:
        if each["counted"]:
            by_image[each["image_id"]].append(each | {"class": names[each["category_id"]]})
    return {source / image["file_name"]: by_image[image["id"]] for image in coco["images"]}


def widths(data: Path, folder: Path) -> None:
    """Print the errors in the widths and lengths of drawn cracks."""
    tiles = sorted((data / "sdnet_walls/test/uncracked").iterdir())
    rng, truth = np.random.default_rng(7), {}
    for number, width_px in enumerate(np.repeat(WIDTHS_PX, EACH)):
        rgb, line = known.known_crack(rng, tiles, width_px)
        cv2.imwrite(str(path := folder / f"{number}.png"), rgb[..., ::-1])
        truth[path] = width_px, line.length
    results = []
    for path, findings in predict(folder, "--gsd-mm", "1").items():
        if cracks := [each for each in findings if each["class"] == "crack"]:
            found, (width_px, length_px) = max(cracks, key=lambda c: c["length_m"]), truth[path]
            holds = found["width_low_mm"] <= width_px <= found["width_high_mm"]
            length = abs(1000 * found["length_m"] / length_px - 1)
            results.append(
                (width_px, abs(found["width_mm"] - width_px), length, length <= 0.05, holds)
            )
    table = np.array(results)
    for low, high in ((2, 14), (0.5, 1)):
        rows = table[(low <= table[:, 0]) & (table[:, 0] <= high)]
        drawn = EACH * sum(low <= each <= high for each in WIDTHS_PX)
        _, error_px, length, near, held = rows.mean(axis=0)
        print(f"{low} to {high} px: {len(rows)} of {drawn} found")
        print(f"  mean errors: width {error_px:.2f} px, length {length:.1%} ({near:.0%} within 5%)")
        print(f"  the interval holds the width for {held:.0%}")


def written(photos: Path) -> None:
    """Print the widths of a real crack whose gauged width is written beside it."""
    (findings,) = predict(photos / WRITTEN, "--gsd-mm", str(WRITTEN_GSD_MM)).values()
    crack = max(
        (each for each in findings if each["class"] == "crack"), key=lambda c: c["length_m"]
    )
    print(WRITTEN, {name: value for name, value in crack.items() if "width" in name})


def views(photos: Path, folder: Path) -> None:
    """Compare the records of five overlapping views of each photo with those of the whole."""
    for path in sorted(photos.iterdir()):
        bgr = cv2.imread(str(path))
        for kind, pictures in (
            ("whole", [bgr]),
            ("views", known.five_views(bgr, np.random.default_rng(0))),
        ):
            (place := folder / "in" / f"{path.stem} {kind}").mkdir(parents=True)
            (place / "survey.toml").write_text(f'asset = "{place.name}"\ngsd_mm = 0.2')
            for number, picture in enumerate(pictures):
                cv2.imwrite(str(place / f"{number}.jpg"), picture)
    soffit = [Path(sys.executable).with_name("soffit"), "--home", folder / "home"]
    for command in (
        ["run", folder / "in"],
        ["export", "condition", folder / "a.csv"],
        ["db", "stop"],
    ):
        subprocess.run([*soffit, *command], check=True, stdout=subprocess.DEVNULL)
    with (folder / "a.csv").open() as file:
        records = {row["asset_id"]: row for row in csv.DictReader(file)}
    for column in ("crack_length_m", "defect_count", "worst_state"):
        pairs = [
            [
                round(float(records[f"{path.stem} {kind}"][column] or 0), 2)
                for kind in ("whole", "views")
            ]
            for path in sorted(photos.iterdir())
        ]
        whole, merged = np.array(pairs).T
        near, ratio = (abs(merged - whole) <= 0.1 * whole).sum(), merged.sum() / whole.sum()
        print(f"{column}: {ratio:.2f} times, {near} of {len(pairs)} within 10%")
        print(f"  {pairs}")


def main() -> None:
    """Run the three measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one labelled set per subfolder")
    data = parser.parse_args().data.resolve()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        Path(second).chmod(0o755)
        widths(data, Path(first))
        written(photos := data / "field_cracks/test/images")
        views(photos, Path(second))


if __name__ == "__main__":
    main()
