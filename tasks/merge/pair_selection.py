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
    """Pair each image with a few of each survey, and return the pairs that have a new image.

    The choice depends only on that image and that survey, so not on the order of their coming.
    """
    by_survey = [[image for image in each.images if image.id in words] for each in surveys]
    ids = np.array([image.id for each in by_survey for image in each], int)
    if not len(ids):
        return set()
    reaches = np.array([image.reach for each in by_survey for image in each], object)
    has_word, is_new = _word_matrix([words[key] for key in ids.tolist()]), np.isin(ids, list(new))
    pairs, start = set(), 0
    for images in by_survey:
        members = np.arange(start, start := start + len(images))
        theirs = has_word[members]
        is_telling = theirs.sum(axis=0) <= merging.COMMON_WORD_IMAGES
        by_word = csr_array(theirs.multiply(is_telling).T)
        among = (theirs @ by_word).toarray()
        for index in np.flatnonzero(is_new | is_new[members].any()):
            shared = (has_word[[index]] @ by_word).toarray()[0]
            # Spans and formwork repeat, so a likeness between places far apart is no overlap.
            may = (members != index) & ~shapely.disjoint(reaches[index], reaches[members])
            for other in members[_choose(shared, np.flatnonzero(may), among)]:
                if is_new[index] or is_new[other]:
                    pairs.add((int(min(ids[[index, other]])), int(max(ids[[index, other]]))))
    return pairs


def _choose(shared: np.ndarray, others: np.ndarray, among: np.ndarray) -> list[int]:
    """Choose the images most like one, and then those that none of the chosen stands for.

    Otherwise a burst of shots from one stop would be matched only with itself.
    """
    if len(others) <= merging.PAIRS_PER_SURVEY:
        return others.tolist()
    others = others[shared[others] >= merging.MIN_SHARED_WORDS]
    ranked = others[np.argsort(-shared[others], kind="stable")].tolist()
    apart: list[int] = []
    for other in ranked:
        if (
            len(apart) < merging.PAIRS_PER_SURVEY
            and (among[other, apart] < merging.STANDS_FOR * shared[other]).all()
        ):
            apart.append(other)
    rest = [other for other in ranked if other not in apart]
    return apart + rest[: max(merging.PAIRS_PER_SURVEY - len(apart), merging.MOST_ALIKE)]


def _word_matrix(words: Sequence[bytes]) -> csr_array:
    """Return a row for each image, with a 1 for each of its words."""
    arrays = [np.frombuffer(each, "<u4") for each in words]
    _, columns = np.unique(np.concatenate(arrays), return_inverse=True)
    return csr_array((np.ones(len(columns), np.int16), columns, np.cumsum([0, *map(len, arrays)])))
