"""EXIF orientation: between the pixels as stored and the picture as people see it."""

import numpy as np

# By EXIF value: whether to swap the axes, and then whether to mirror x and y.
_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn stored pixels the way that a viewer shows them."""
    swap, mirror_x, mirror_y = _STEPS[orientation]
    turned = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(turned[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])


def stored_offsets(offsets_px: np.ndarray, orientation: int) -> np.ndarray:
    """Convert (x, y) offsets from the upright picture's middle to those in the stored pixels."""
    swap, mirror_x, mirror_y = _STEPS[orientation]
    unmirrored = offsets_px * (-1 if mirror_x else 1, -1 if mirror_y else 1)
    return unmirrored[:, ::-1] if swap else unmirrored
