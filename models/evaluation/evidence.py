"""The least evidence on which one model may take the place of another."""

from collections.abc import Mapping
from pathlib import Path

from ...config.errors import BadInputError

LEAST_THINGS, LEAST_DEFECTS, LEAST_PHOTOS = 20, 10, 5


def require_enough(folder: Path, counts: Mapping[str, tuple[int, int]]) -> None:
    """Refuse, and say how much more is needed. `counts` has what there is, and the least."""
    short = [
        f"{what}: {count} of {least}, so {least - count} more"
        for what, (count, least) in counts.items()
        if count < least
    ]
    if short:
        raise BadInputError(
            f"The held-out part of {folder} is too thin to judge a swap. It needs "
            f"{'; '.join(short)}. Label or review more, or give --force"
        )
