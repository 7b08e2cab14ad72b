"""Strings a skeleton's pixels into lines."""

import numpy as np
import shapely

_ROW = 2**32


def chains(pixels: np.ndarray) -> np.ndarray:
    """Lines through the middles of (x, y) pixels that touch, from each end or fork to the next."""
    keys = np.sort(pixels @ (1, _ROW), kind="stable")
    starts, ends = _steps(keys)
    if not len(starts):
        return np.empty(0, object)
    # Every step is listed both ways. Each is followed by the other step that leaves its end.
    each = np.arange(len(starts))
    back = np.roll(each, len(each) // 2)
    goes_on = np.bincount(starts)[ends] == 2
    last = np.where(goes_on, np.bincount(starts, each).astype(int)[ends] - back, each)
    # Looking twice as far each time finds every step's last one, and how far off that is.
    away = goes_on.astype(int)
    for _ in range(len(each).bit_length()):
        if not (further := away.take(last)).any():
            break
        away, last = away + further, last.take(last)
    in_ring = goes_on[last]  # These have no last step. They are left single, for GEOS to join.
    last, away = np.where(in_ring, each, last), np.where(in_ring, 0, away)

    one_way = np.flatnonzero(last < last[back])
    lines = np.r_[last[one_way], last[one_way[away[one_way] == 0]]]
    through = np.r_[starts[one_way], ends[lines[len(one_way) :]]]
    order = np.argsort(lines * _ROW - np.r_[away[one_way], np.full(len(lines) - len(one_way), -1)])
    y, x = np.divmod(keys[through[order]], _ROW)
    numbers = np.r_[0, np.cumsum(np.diff(lines[order]) > 0)]
    return joined(np.asarray(shapely.linestrings(x + 0.5, y + 0.5, indices=numbers)))


def joined(lines: np.ndarray) -> np.ndarray:
    if len(lines) == 1:
        return lines
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines)))


def _steps(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between neighbours, and then the same ones backwards. No corner is cut."""
    wanted = keys + np.array([[1], [_ROW], [-1], [_ROW + 1], [_ROW - 1]])
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    linked = keys[found] == wanted
    right, down, left, down_right, down_left = linked
    down_right &= ~(right | down)
    down_left &= ~(left | down)
    left[:] = False
    starts, ends = np.flatnonzero(linked) % max(len(keys), 1), found[linked]
    return np.r_[starts, ends], np.r_[ends, starts]
