"""The least evidence on which one model may take the place of another."""

from pathlib import Path

from ...config.errors import BadInputError

LEAST_THINGS, LEAST_DEFECTS, LEAST_PHOTOS = 20, 10, 5


def require_enough(
    folder: Path, examples: tuple[str, int], defects: tuple[str, int], photos: int
) -> None:
    """Refuse a test set that is too small, and say what it lacks. Each pair is a name and count."""
    counts = (*examples, LEAST_THINGS), (*defects, LEAST_DEFECTS), ("photos", photos, LEAST_PHOTOS)
    short = [
        f"{what}: {count} of {least}, so {least - count} more"
        for what, count, least in counts
        if count < least
    ]
    if short:
        raise BadInputError(
            f"The held-out part of {folder} is too thin to judge a swap. It needs "
            f"{'; '.join(short)}. Label or review more, or give --force"
        )
