"""Thins a mask to a line of pixels, at a cost that goes by the mask and not by its frame."""

import numpy as np

# As (x, y), anticlockwise from the right.
_AROUND = np.array([(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)])
_SIDES = (2, 6, 0, 4)  # Opposite sides take turns, which keeps the line in the middle.


def _removable() -> np.ndarray:
    """By its neighbours' bits: whether a pixel is no end, and can go without changing any link."""
    free = 1 - (np.arange(256)[:, None] >> np.arange(10) % 8 & 1)
    links = (free[:, 0:8:2] * (1 - free[:, 1:9:2] * free[:, 2:10:2])).sum(axis=1)  # Yokoi's number.
    return (links == 1) & (free[:, :8].sum(axis=1) < 7)


_REMOVABLE = _removable()


def thin(mask: np.ndarray) -> np.ndarray:
    """Peels a mask of 0 and 1 in place, and returns the flat indices of what is left.

    Its outermost pixels must be 0.
    """
    steps, reach = (_AROUND @ (1, mask.shape[1])).tolist(), mask.shape[1] + 1
    flat = mask.reshape(-1)
    # With a shifted view for each neighbour, one array of indices serves for all eight.
    own, around = flat[reach:], [flat[reach + step :] for step in steps]
    left, count, by_diamond = np.flatnonzero(own.view(bool)), -1, False
    while count != len(left):
        count, by_diamond = len(left), not by_diamond
        edges = (left.compress(around[side].take(left) == 0) for side in _SIDES)
        # Finding each side's edge after the last is peeled wears the mask down by a square, and
        # finding them all first by a diamond. Either alone eats the ends of lines at some angles.
        for edge in list(edges) if by_diamond else edges:
            bits = np.zeros(len(edge), np.uint8)
            for neighbour in reversed(around):
                bits += bits
                bits += neighbour.take(edge)
            own[edge.compress(_REMOVABLE.take(bits))] = 0
        left = left.compress(own.take(left))
    return left + reach
