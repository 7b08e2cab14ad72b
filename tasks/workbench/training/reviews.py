"""Retrains the second look from a dataset of reviews."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.random import Generator

from ....config.errors import BadInputError
from ....config.progress import Progress
from ....models.bundles.bundle import Bundle, with_second_look
from ....models.datasets.formats import read_labelled
from ....models.datasets.labelled import Annotated, errors_about
from ....models.datasets.reviews import REJECTED_PREFIX
from ....models.inference.runtime import Runtime
from ....models.inference.sliding_window import ArrayPixels
from ....models.training.augment import vary_camera
from ....models.training.second_look import Review, with_reviews
from ....schemas.values import Finding
from ...detect.second_look import evidence_of
from ...detect.views import features_of, views_of
from ...geometry.polygons import as_multipolygon

MOST_REVIEWS = 2000
_SCAN_SCORE = 0.98  # A crop does not keep the scan's own. What reached a reviewer had about this.


def retrain_look(runtime: Runtime, folder: Path, out: Path, progress: Progress) -> Bundle:
    """Write the runtime's bundle to `out`, with a second look that has learned these reviews."""
    base = runtime.bundle
    if not (spec := base.manifest.second_look):
        raise BadInputError(
            f"Reviews retrain the second look, and the bundle {base.id} has none: "
            "run `soffit models use default`, or fine-tune a mask head with --tune"
        )
    images = [image for image in read_labelled(folder)[1] if image.split == "train"]
    images = images[:: math.ceil(len(images) / MOST_REVIEWS) or 1]
    progress.stage("Looking at the reviewed findings", len(images))
    rng, reviews = np.random.default_rng(0), []
    for image in images:
        with errors_about(folder / image.name):
            reviews += _reviews_in(image.load(), spec.classes, runtime, rng)
        progress.advance(1)
    if not reviews:
        raise BadInputError(f"{folder} has no 'train' review of {', '.join(spec.classes)}")
    head = with_reviews(base.look_head, spec, reviews)
    record = {"dataset": str(folder.resolve()), "crops": len(images)}
    shutil.copytree(base.folder, out, dirs_exist_ok=True, copy_function=shutil.copyfile)
    manifest = replace(base.manifest, name="retrained", scores={})
    return with_second_look(out, manifest, head, replace(spec, training=record))


def _reviews_in(
    crop: Annotated, classes: tuple[str, ...], runtime: Runtime, rng: Generator
) -> Iterator[Review]:
    """Yield each outline's views as photographed, and one as another camera might show it."""
    pictures = [ArrayPixels(rgb) for rgb in (crop.rgb, vary_camera(rng, crop.rgb.astype("f4")))]
    for region in crop.regions:
        name = region.name.removeprefix(REJECTED_PREFIX)
        parts = shapely.make_valid([shapely.Polygon(r) for r in region.rings if len(r) > 2])
        outline = as_multipolygon(shapely.union_all(parts))
        if name not in classes or outline.is_empty:
            continue
        evidence = evidence_of(Finding(name, _SCAN_SCORE, outline), 1, pictures[0].size)
        views = views_of(outline, name == "crack", pictures[0].size)
        for pixels, some in zip(pictures, (views, views[:1]), strict=True):
            for features in features_of(some, pixels, runtime):
                yield Review(features, evidence, real=name == region.name)
