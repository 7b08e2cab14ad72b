"""Scores `soffit predict`, as shipped, on labelled sets. docs/model.md defines the measures.

Choose models and settings on `val`. Score `test` once for each release.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import measures
import numpy as np

from soffit.config.settings import load_settings
from soffit.models.datasets.labelled import LabelledImage, Region
from soffit.models.runtimes import open_runtime
from soffit.models.scan import ArrayPixels, scan
from soffit.models.shelf import Shelf

Findings = list[dict[str, Any]]
Predictions = Iterator[tuple[LabelledImage, Findings]]


def predict(folder: Path, *options: str) -> dict[Path, Findings]:
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("soffit"), "predict", folder, "--out", out]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
        coco = json.loads(Path(out, "findings.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    by_image = defaultdict(list)
    for each in coco["annotations"]:
        by_image[each["image_id"]].append(each | {"class": names[each["category_id"]]})
    return {folder / image["file_name"]: by_image[image["id"]] for image in coco["images"]}


def predictions(folder: Path, split: str) -> Predictions:
    pictures = folder / split / "images"
    found = predict(pictures if pictures.is_dir() else pictures.parent)
    return ((image, found[folder / image.name]) for image in measures.images_of(folder, split))


def drawn(findings: Findings, shape: tuple[int, ...], *classes: str) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    rings = (ring for f in findings if f["class"] in classes for ring in f["segmentation"])
    Region("", [np.reshape(ring, (-1, 2)) for ring in rings]).paint(mask, 1)
    return mask > 0


def crack_cells(folder: Path, split: str) -> str:
    pairs = []
    for image, findings in predictions(folder, split):
        truth = measures.labelled_mask(image.load(), "crack")
        said = drawn(findings, truth.shape, "crack")
        pairs += [
            (cracked, said[c].sum() >= measures.FOUND_PX) for c, cracked in measures.cells(truth)
        ]
    return measures.balanced_accuracy(pairs)


def crack_tiles(folder: Path, split: str) -> str:
    return measures.balanced_accuracy(
        [
            (image.label == "crack", any(f["class"] == "crack" for f in findings))
            for image, findings in predictions(folder, split)
        ]
    )


def main_class(folder: Path, split: str) -> str:
    pairs = []
    for image, findings in predictions(folder, split):
        said = max(findings, key=lambda f: f["score"])["class"] if findings else None
        if truth := measures.main_class(image.load()):
            pairs.append((truth, "spalling" if said == "exposed_rebar" else said))
    return measures.macro_f1(pairs)


def severity(folder: Path, split: str) -> str:
    """That of the highest-scoring crack or spall. A spall is severe."""
    pairs = []
    for image, findings in predictions(folder, split):
        graded = (f for f in findings if f["class"] in ("crack", "spalling"))
        best = max(graded, key=lambda f: f["score"], default=None)
        if image.label in measures.GRADES:
            pairs.append((measures.GRADES[image.label], best and best.get("severity", "severe")))
    return measures.macro_f1(pairs)


def spall_overlap(folder: Path, split: str) -> str:
    counts = []
    for image, findings in predictions(folder, split):
        truth = measures.labelled_mask(annotated := image.load(), "spalling", "exposed_rebar")
        said = drawn(findings, truth.shape, "spalling", "exposed_rebar")
        outlined = any(region.name == "spalling" for region in annotated.regions)
        counts.append(((truth & said).sum(), (truth | said).sum(), outlined))
    both, either, outlined = np.array(counts).T
    return (
        f"IoU of spall and rebar together {both.sum() / either.sum():.3f}; "
        f"{both @ outlined / (either @ outlined):.3f} without the photos that outline only rebar"
    )


def element_overlap(folder: Path, split: str) -> str:
    """`predict` writes no map of elements, so this reads the head itself."""
    settings = load_settings()
    bundle = Shelf(settings.home).in_use(settings.bundle)
    runtime, names = (
        open_runtime(bundle, settings.device, settings.cache, exact=settings.exact),
        bundle.manifest.role_classes("elements"),
    )
    both, either = np.zeros((2, len(names)))
    for annotated in (image.load() for image in measures.images_of(folder, split)):
        (tile,) = (t for t in scan(ArrayPixels(annotated.rgb), runtime) if t.head == "elements")
        said = measures.enlarged(tile.scores, tile.cell_px, annotated.rgb.shape).argmax(2)
        for index, name in enumerate(names):
            truth = measures.labelled_mask(annotated, name)
            both[index] += (truth & (said == index)).sum()
            either[index] += (truth | (said == index)).sum()
    parts = ", ".join(f"{name} {iou:.2f}" for name, iou in zip(names, both / either, strict=True))
    return f"mean IoU {np.mean(both / either):.3f} ({parts})"


MEASURES = {
    "field_cracks": crack_cells,
    "uav_cracks": crack_cells,
    "sdnet_walls": crack_tiles,
    "bridge_damage": main_class,
    "wall_condition": severity,
    "spalling_rebar": spall_overlap,
    "bridge_elements": element_overlap,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one labelled set per subfolder")
    parser.add_argument("split", choices=("val", "test"))
    parser.add_argument("--sound", type=Path, metavar="DIR", help="photos that show no structure")
    arguments = parser.parse_args()
    for name, measure in MEASURES.items():
        if (arguments.data / name / arguments.split).is_dir():
            print(f"{name}: {measure(arguments.data / name, arguments.split)}", flush=True)
    if arguments.sound:
        counts = [len(findings) for findings in predict(arguments.sound).values()]
        print(f"{arguments.sound}: {np.mean(counts):.1f} findings per photo {counts}")


if __name__ == "__main__":
    main()
