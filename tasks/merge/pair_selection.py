"""Ties an asset's new images to those that they overlap, without trying every pair."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely
import sqlalchemy as sa
from scipy.sparse import csr_array

from ...config.progress import Progress
from ...models.inference.devices import core_count
from ...schemas import bulk
from ...schemas.bulk import Row
from ...schemas.tables import landmarks, ties
from ...schemas.values import Keypoints
from .tie_points import TiePoints, find_tie_points

_TRIED_PER_SURVEY = 8
_LEAST_SHARED_WORDS = 6  # Among many images. Unrelated ones share about three.
_COMMON = 100  # A word that is in more images than this says nothing.
_PAGE = 400
_SLACK_SHARE = 1 / 360  # Of an image's longer side.


def slack_px(image: Row) -> float:
    """How far from its true place a point may land that is carried into this image."""
    return max(_SLACK_SHARE * max(image.width_px, image.height_px), 2)


def tie_images(
    connection: sa.Connection,
    asset: int,
    images: Sequence[Row],
    surveys: Mapping[int, int],
    progress: Progress,
) -> dict[tuple[int, int], TiePoints]:
    """All the ties between `images`, by their ids. `surveys` gives each one's survey."""
    by_id = {image.id: image for image in images}
    among = sa.any_(sa.literal(list(by_id), sa.ARRAY(sa.Integer)))
    ours, known = landmarks.c.image == among, (ties.c.image == among) & (ties.c.other == among)
    waiting = ours & ~landmarks.c.tied_for.contains([asset])
    if new := set(connection.scalars(sa.select(landmarks.c.image).where(waiting))):
        words = connection.execute(sa.select(*landmarks.c["image", "words"]).where(ours)).all()
        tied = set(
            map(tuple, connection.execute(sa.select(*ties.c["image", "other"]).where(known)))
        )
        pairs = sorted(set(_candidates(sorted(words), new, by_id, surveys)) - tied)
        progress.stage("Matching images", len(pairs))
        for start in range(0, len(pairs), _PAGE):
            _try(connection, page := pairs[start : start + _PAGE], by_id)
            progress.advance(len(page))
        done = sa.func.array_append(landmarks.c.tied_for, asset)
        connection.execute(landmarks.update().where(waiting).values(tied_for=done))
    stored = connection.execute(sa.select(ties).where(known).order_by(*ties.c["image", "other"]))
    return {(row.image, row.other): TiePoints.from_bytes(row.points) for row in stored}


def _candidates(
    rows: Sequence[Row], new: set[int], images: Mapping[int, Row], surveys: Mapping[int, int]
) -> Iterator[tuple[int, int]]:
    ids, words = np.array([r.image for r in rows]), [np.frombuffer(r.words, "<u4") for r in rows]
    _, columns, counts = np.unique(np.concatenate(words), return_inverse=True, return_counts=True)
    starts = np.cumsum([0, *map(len, words)])
    holds = csr_array(((counts[columns] <= _COMMON).astype(np.int16), columns, starts))
    held_by, survey = holds.T.tocsr(), np.array([surveys[image] for image in ids])
    reaches = np.array([images[image].reach for image in ids], object)
    for index in np.flatnonzero(np.isin(ids, list(new))):
        shared = (holds[[index]] @ held_by).toarray()[0]
        for each in np.unique(survey):
            others = np.flatnonzero((survey == each) & (ids != ids[index]))
            if len(others) > _TRIED_PER_SURVEY:
                others = others[shared[others] >= _LEAST_SHARED_WORDS]
            # Spans and formwork repeat, so a likeness between places far apart is no overlap.
            others = others[~shapely.disjoint(reaches[index], reaches[others])]
            for other in others[np.argsort(-shared[others], kind="stable")[:_TRIED_PER_SURVEY]]:
                yield int(ids[min(index, other)]), int(ids[max(index, other)])


def _try(
    connection: sa.Connection, pairs: list[tuple[int, int]], images: Mapping[int, Row]
) -> None:
    query = sa.select(landmarks).where(landmarks.c.image.in_({i for pair in pairs for i in pair}))
    marks = {
        r.image: Keypoints(r.points, r.descriptors, r.words) for r in connection.execute(query)
    }

    def attempt(pair: tuple[int, int]) -> TiePoints | None:
        return find_tie_points(marks[pair[0]], marks[pair[1]], slack_px(images[pair[1]]))

    with ThreadPoolExecutor(core_count()) as pool:
        found = zip(pairs, pool.map(attempt, pairs), strict=True)
        rows = [{"image": a, "other": b, "points": t.to_bytes()} for (a, b), t in found if t]
    bulk.insert(connection, ties, rows)
