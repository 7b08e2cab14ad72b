"""Recognises a dataset of reviews, and names its classes and files."""

import json
from pathlib import Path, PurePosixPath

from ...config.errors import BadInputError
from .build import SUMMARY_FILE

KIND = "reviews"  # The `kind` in its dataset.json.
REJECTED_PREFIX = "not_"  # The class `not_crack` marks what a reviewer said is no crack.


def is_reviews(folder: Path) -> bool:
    """Tell whether `soffit dataset --reviews` wrote this folder of evidence crops."""
    if not (path := folder / SUMMARY_FILE).is_file():
        return False
    try:
        summary = json.loads(path.read_bytes())
    except ValueError as error:
        raise BadInputError(f"{path} is damaged: {error}") from error
    return isinstance(summary, dict) and summary.get("kind") == KIND


def crop_name(image_id: int, finding_id: int) -> str:
    """Name the file of a finding's crop so that it tells its photo."""
    return f"photo-{image_id}-finding-{finding_id}.jpg"


def photo_of(name: str) -> str:
    """Return the photo that a crop of this name was cut from."""
    return PurePosixPath(name).name.partition("-finding-")[0]
