"""Tells a picture that was saved again from another that was saved under its name."""

import cv2
import numpy as np
import sqlalchemy as sa

from ...config.thresholds import change as limits
from ..raster.previews import decode
from ..store.images import load_scanned
from ..store.pictures import load_preview

_BLOCK_PX = 8  # JPEG keeps the mean of such a block, whatever its quality.


def is_same_picture(connection: sa.Connection, old: int, new: int) -> bool:
    """Tell whether two images differ only as tags, sidecars and compression make them differ.

    A wrong yes deletes a survey, and a wrong no only counts an image twice, so it is strict.
    """
    a, b = (load_scanned(connection, image) for image in (old, new))
    before, after = (decode(load_preview(connection, image)) for image in (old, new))
    sizes = {(each.metadata.width_px, each.metadata.height_px) for each in (a, b)}
    if len(sizes) > 1:
        return False
    dates = a.metadata.captured_on, b.metadata.captured_on
    if dates[1] not in (None, dates[0]) or b.overrides.date not in (None, a.overrides.date):
        return np.array_equal(before, after)  # Only a corrected date leaves every pixel as it was.
    blocks = np.maximum(np.array(before.shape[1::-1]) // _BLOCK_PX, 1).tolist()
    change = cv2.cvtColor(after.astype(np.float32) - before, cv2.COLOR_RGB2GRAY)
    change = np.abs(cv2.resize(change, blocks, interpolation=cv2.INTER_AREA))
    return bool(change.mean() < limits.RESAVED_MEAN_GREY and change.max() < limits.RESAVED_MAX_GREY)
