"""Chooses the pairs of images that are worth matching, by the visual words that they share."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import shapely
from scipy.sparse import csr_array

from ...config.thresholds import merging
from ...schemas.records import ImageRecord
from ..assign.surveys import Survey
from ..store.keypoints import ImagePair


def warp_error_px(image: ImageRecord) -> float:
    """Return how far from its true place a point may land when it is warped into this image."""
    longer_px = max(image.width_px, image.height_px)
    return max(merging.WARP_ERROR_SHARE * longer_px, merging.MIN_WARP_ERROR_PX)


def candidate_pairs(
    words: Mapping[int, bytes], new: Collection[int], surveys: Sequence[Survey]
) -> set[ImagePair]:
    """Pair each new image with the few of each survey that share the most visual words with it."""
    survey_of = {image.id: index for index, each in enumerate(surveys) for image in each.images}
    reach_of = {image.id: image.reach for each in surveys for image in each.images}
    ids = np.array(list(words))
    survey = np.array([survey_of[image] for image in words])
    reaches = np.array([reach_of[image] for image in words], object)
    has_word = _word_matrix([np.frombuffer(each, "<u4") for each in words.values()])
    by_word = has_word.T.tocsr()

    pairs = set()
    for index in np.flatnonzero(np.isin(ids, list(new))):
        shared = (has_word[[index]] @ by_word).toarray()[0]
        for each in np.unique(survey):
            others = np.flatnonzero((survey == each) & (ids != ids[index]))
            if len(others) > merging.PAIRS_PER_SURVEY:
                others = others[shared[others] >= merging.MIN_SHARED_WORDS]
            # Spans and formwork repeat, so a likeness between places far apart is no overlap.
            others = others[~shapely.disjoint(reaches[index], reaches[others])]
            best = others[np.argsort(-shared[others], kind="stable")[: merging.PAIRS_PER_SURVEY]]
            pairs |= {(int(ids[min(index, other)]), int(ids[max(index, other)])) for other in best}
    return pairs


def _word_matrix(words: Sequence[np.ndarray]) -> csr_array:
    """Return a row for each image, with a 1 for each of its words that is not too common."""
    _, columns, counts = np.unique(np.concatenate(words), return_inverse=True, return_counts=True)
    telling = (counts[columns] <= merging.COMMON_WORD_IMAGES).astype(np.int16)
    return csr_array((telling, columns, np.cumsum([0, *map(len, words)])))
