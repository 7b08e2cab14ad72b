"""Scores `soffit predict`, as shipped, on labelled sets: python benchmarks/accuracy.py DATA SPLIT

Choose models and settings on `val`. Score `test` once for each release. docs/model.md defines
the measures.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from soffit.models.bundle import open_bundle
from soffit.models.runtimes import open_runtime
from soffit.models.scan import ArrayPixels, scan
from soffit.models.training import labels
from soffit.models.training.recipe import DEFAULT_RECIPE, read_recipe

Findings = list[dict[str, Any]]
CELL_PX, CELL_BORDER_PX, LABELLED_PX, FOUND_PX = 256, 16, 50, 30
RECIPE = read_recipe(DEFAULT_RECIPE)


def predict(folder: Path) -> Iterator[tuple[Path, Findings]]:
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("soffit"), "predict", folder, "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        coco = json.loads(Path(out, "findings.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    by_image = defaultdict(list)
    for each in coco["annotations"]:
        by_image[each["image_id"]].append(each | {"class": names[each["category_id"]]})
    for image in coco["images"]:
        yield folder / image["file_name"], by_image[image["id"]]


def drawn(findings: Findings, shape: tuple[int, ...], *classes: str) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    for ring in (ring for f in findings if f["class"] in classes for ring in f["segmentation"]):
        cv2.fillPoly(mask, [np.rint(np.reshape(ring, (-1, 2)) - 0.5).astype(np.int32)], 1)
    return mask > 0


def balanced_accuracy(pairs: Sequence[tuple[bool, bool]]) -> str:
    truth, said = np.array(pairs).T
    found, clear = said[truth].mean(), (~said[~truth]).mean()
    return f"{(found + clear) / 2:.2f} ({found:.0%} of cracked found, {1 - clear:.0%} of sound flagged)"


def macro_f1(pairs: Sequence[tuple[str, str | None]]) -> str:
    truth, said = np.array(pairs, object).T
    scores = [
        2 * ((truth == c) & (said == c)).sum() / ((truth == c).sum() + (said == c).sum())
        for c in set(truth)
    ]
    return f"{np.mean(scores):.2f}"


def crack_cells(split: Path) -> str:
    pairs = []
    for path, findings in predict(split / "images"):
        truth = cv2.imread(str(split / "masks" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE) > 0
        said, inner = drawn(findings, truth.shape, "crack"), slice(CELL_BORDER_PX, -CELL_BORDER_PX)
        for row, column in np.ndindex(truth.shape[0] // CELL_PX, truth.shape[1] // CELL_PX):
            cell = tuple(slice(n * CELL_PX, (n + 1) * CELL_PX) for n in (row, column))
            cracked = truth[cell][inner, inner].sum() >= LABELLED_PX
            if cracked or not truth[cell].any():
                pairs.append((cracked, said[cell].sum() >= FOUND_PX))
    return f"balanced accuracy over cells {balanced_accuracy(pairs)}"


def crack_tiles(split: Path) -> str:
    pairs = [
        (path.parent.name == "cracked", any(f["class"] == "crack" for f in found))
        for path, found in predict(split)
    ]
    return f"balanced accuracy {balanced_accuracy(pairs)}"


def main_class(split: Path) -> str:
    pairs = []
    for path, findings in predict(split / "images"):
        marks = labels.read_example(path, RECIPE.sets["bridge_damage"], RECIPE.manifest).marks
        boxed = {name: (plane >= labels.PRESENT).sum() for name, plane in marks.items()}
        said = max(findings, key=lambda f: f["score"])["class"] if findings else None
        said = "spalling" if said == "exposed_rebar" else said
        if any(boxed.values()):
            pairs.append((max(boxed, key=lambda name: boxed[name]), said))
    return f"macro F1 of the highest-scoring class {macro_f1(pairs)}"


def severity(split: Path) -> str:
    pairs = []
    for path, findings in predict(split):
        folder = RECIPE.sets["wall_condition"].folders.get(path.parent.name)
        if folder and folder.severity:
            grades = [
                (f["score"], f.get("severity", "severe"))
                for f in findings
                if f["class"] in ("crack", "spalling")
            ]
            pairs.append((folder.severity, max(grades)[1] if grades else None))
    return f"macro F1 of light, medium, severe {macro_f1(pairs)}"


def spall_overlap(split: Path) -> str:
    both = either = 0
    for path, findings in predict(split / "images"):
        marks = labels.read_example(path, RECIPE.sets["spalling_rebar"], RECIPE.manifest).marks
        truth = (marks["spalling"] == labels.PRESENT) | (marks["exposed_rebar"] == labels.PRESENT)
        said = drawn(findings, truth.shape, "spalling", "exposed_rebar")
        both, either = both + (truth & said).sum(), either + (truth | said).sum()
    return f"IoU of spall and rebar together {both / either:.2f}"


def element_overlap(split: Path) -> str:
    """`predict` writes no map of elements, so this reads the head itself."""
    from soffit.config.settings import load_settings

    settings = load_settings()
    runtime = open_runtime(open_bundle(settings.bundle), settings.device, settings.cache)
    confusion = np.zeros((7, 7))
    for path in sorted((split / "images").iterdir()):
        example = labels.read_example(path, RECIPE.sets["bridge_elements"], RECIPE.manifest)
        (tile,) = (t for t in scan(ArrayPixels(example.rgb), runtime) if t.head == "elements")
        height, width = example.elements.shape
        enlarged = cv2.resize(tile.scores.transpose(1, 2, 0), None, None, *tile.cell_px)
        np.add.at(confusion, (example.elements, enlarged[:height, :width].argmax(2)), 1)
    right = confusion.diagonal()
    return f"mean IoU {np.mean(right / (confusion.sum(0) + confusion.sum(1) - right)):.2f}"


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
    arguments = parser.parse_args()
    for name, measure in MEASURES.items():
        if (split := arguments.data / name / arguments.split).is_dir():
            print(f"{name}: {measure(split)}", flush=True)


if __name__ == "__main__":
    main()
