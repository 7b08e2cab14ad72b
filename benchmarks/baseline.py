"""Scores the baseline, a linear head on a frozen ResNet50, by the measures in docs/model.md.

Each head is fitted on an even sample of its set's `train`. The crack head is that of `sdnet_walls`.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from soffit.models.architectures.trunk import timm_model
from soffit.models.datasets.formats import read_labelled
from soffit.models.datasets.labelled import Annotated, LabelledImage
from soffit.models.inference.sliding_window import resize
from soffit.tasks.workbench.evaluation import counting, figures, wording
from soffit.tasks.workbench.evaluation.labels import GRADED_FOLDERS, Labels
from soffit.tasks.workbench.evaluation.verdicts import Counts

import torch  # isort: skip - After Soffit, which sets how its threads wait.

SAMPLE = 900
LABELS: dict[str, Callable[[LabelledImage], str | None]] = {
    "sdnet_walls": lambda image: image.label,
    "bridge_damage": lambda image: counting.main_class(labels_of(image.load())),
    "wall_condition": lambda image: GRADED_FOLDERS.get(image.label or "", (None,))[0],
}


def images_of(folder: Path, split: str) -> list[LabelledImage]:
    """List the images of one split."""
    return [image for image in read_labelled(folder)[1] if image.split == split]


def labels_of(annotated: Annotated) -> Labels:
    """Return an image's labels, with every class that it shows."""
    classes = frozenset(region.name for region in annotated.regions)
    return Labels("regions", classes, annotated.rgb.shape[1::-1], annotated.regions)


def balanced_accuracy(pairs: Iterable[tuple[bool, bool]]) -> str:
    """Score pairs of whether it is cracked and whether it was flagged."""
    counts = Counts()
    for cracked, flagged in pairs:
        counting.count_flag(counts, "", cracked, flagged)
    return f"balanced accuracy {wording.balanced_text(figures.balanced_accuracy(counts, ''))}"


def macro_f1(pairs: Iterable[tuple[str, str]]) -> str:
    """Score pairs of the true class and the answer."""
    counts = Counts()
    for truth, said in pairs:
        counting.count_answer(counts, "", truth, said)
    return f"macro F1 {wording.mean_text(figures.macro_f1(counts, ''))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one labelled set per subfolder")
    data = parser.parse_args().data
    trunk = timm_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    trunk.to(memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(trunk.pretrained_cfg[key]) for key in ("mean", "std"))

    @torch.inference_mode()
    def features(pictures: Iterable[np.ndarray]) -> np.ndarray:
        pixels = torch.from_numpy(np.stack([resize(each, (227, 227)) for each in pictures]))
        return torch.cat(
            [trunk(((x - mean) / std).permute(0, 3, 1, 2)) for x in pixels.split(4)]
        ).numpy()

    heads = {}
    for name, label in LABELS.items():
        train, test = (list(filter(label, images_of(data / name, s))) for s in ("train", "test"))
        train = [train[i] for i in np.random.default_rng(0).permutation(len(train))[:SAMPLE]]
        heads[name] = make_pipeline(
            StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced")
        )
        heads[name].fit(features(image.load().rgb for image in train), list(map(label, train)))
        said = heads[name].predict(features(image.load().rgb for image in test))
        pairs = np.column_stack([list(map(label, test)), said])
        is_binary = name == "sdnet_walls"
        score = balanced_accuracy(pairs == "crack") if is_binary else macro_f1(pairs)
        print(f"{name}: {score}", flush=True)

    for name in ("uav_cracks", "field_cracks"):
        outcomes = []
        for annotated in (image.load() for image in images_of(data / name, "test")):
            labels = labels_of(annotated)
            if cells := list(counting.cells(labels.painted(labels.regions_of("crack")))):
                said = heads["sdnet_walls"].predict(
                    features(annotated.rgb[cell] for cell, _ in cells)
                )
                outcomes += zip((cracked for _, cracked in cells), said == "crack", strict=True)
        print(f"{name}: {balanced_accuracy(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
