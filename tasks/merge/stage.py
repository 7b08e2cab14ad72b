"""Finds which of an asset's images overlap, and stores their tie points."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from ...config.grading import Rules
from ...config.progress import Progress
from ...models.inference.devices import core_count
from ...schemas.locks import hold_assets
from ...schemas.records import ImageRecord
from ..assign.surveys import group_surveys
from ..store import keypoints
from ..store.images import images_of_asset
from ..store.keypoints import ImagePair
from .pair_selection import candidate_pairs, warp_error_px
from .tie_points import TiePoints, find_tie_points

_PAGE = 400


def match_images(connection: sa.Connection, asset: int, rules: Rules, progress: Progress) -> None:
    """Match an asset's new images with its others that they may overlap."""
    hold_assets(connection, [asset])
    if not (new := keypoints.unmatched_images(connection, asset)):
        return
    images = {image.id: image for image in images_of_asset(connection, asset)}
    surveys = group_surveys(list(images.values()), rules.survey_days)
    candidates = candidate_pairs(keypoints.visual_words(connection, images), new, surveys)
    pairs = sorted(candidates - keypoints.load_tie_points(connection, images).keys())
    progress.stage("Matching images", len(pairs))
    with ThreadPoolExecutor(rules.settings.cores or core_count()) as pool:
        for start in range(0, len(pairs), _PAGE):
            page = pairs[start : start + _PAGE]
            _match_pairs(connection, page, images, pool)
            progress.advance(len(page))
    keypoints.mark_matched(connection, asset, new)


def _match_pairs(
    connection: sa.Connection,
    pairs: Sequence[ImagePair],
    images: Mapping[int, ImageRecord],
    pool: ThreadPoolExecutor,
) -> None:
    loaded = keypoints.load_keypoints(connection, {image for pair in pairs for image in pair})

    def match(pair: ImagePair) -> TiePoints | None:
        # From the earlier to the later, whichever of them was stored first.
        first, second = sorted(pair, key=lambda key: (images[key].date, key))
        ties = find_tie_points(loaded[first], loaded[second], warp_error_px(images[second]))
        return ties.reversed() if ties and first > second else ties

    found = zip(pairs, pool.map(match, pairs), strict=True)
    keypoints.add_tie_points(connection, {pair: ties.to_bytes() for pair, ties in found if ties})
