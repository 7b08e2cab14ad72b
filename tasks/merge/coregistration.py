"""How far two images are out of step on the map, told from the shapes of the defects in both."""

import numpy as np
from scipy.spatial import KDTree

from .point_set import PointSet

_CELL_M = 0.04
_FINDINGS, _POINTS_EACH, _LEAST_POINTS = 16, 12, 8
_MOST_VOTES = 3_000_000
_FITS = 0.7  # Of one finding's points.
_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


def find_shift(
    evidence: PointSet, ours: slice, theirs: slice, within_m: float
) -> np.ndarray | None:
    """Metres east and north to add to ours. None unless it puts some defect on its like.

    Each point votes for every shift that would put it on one of theirs.
    """
    mine, others = (np.r_[part][np.isfinite(evidence.world[part, 0])] for part in (ours, theirs))
    if not (len(mine) and len(others)):
        return None
    world, tree = evidence.world[:, :2], KDTree(evidence.world[others, :2], balanced_tree=False)
    _, starts, counts = np.unique(evidence.owner[mine], return_index=True, return_counts=True)
    near = tree.query(world[mine[starts]])[0] <= within_m + _CELL_M
    largest = np.argsort(-counts * (0.01 + near), kind="stable")[:_FINDINGS]
    picks = [
        np.linspace(0, counts[n] - 1, min(counts[n], _POINTS_EACH)) + starts[n] for n in largest
    ]
    voters = mine[np.concatenate(picks).astype(int)]
    votes = np.cumsum(tree.query_ball_point(world[voters], within_m, return_length=True))
    voters = voters[: max(int(np.searchsorted(votes, _MOST_VOTES)), _POINTS_EACH)]

    pairs = KDTree(world[voters]).sparse_distance_matrix(tree, within_m, output_type="ndarray")
    pairs = pairs[evidence.kind[voters[pairs["i"]]] == evidence.kind[others[pairs["j"]]]]
    if not len(pairs):
        return None
    shifts = world[others[pairs["j"]]] - world[voters[pairs["i"]]]
    cell_m = max(_CELL_M, float(np.median((evidence.spacing_px * evidence.gsd_m)[others[::20]])))
    side = 2 * int(within_m / cell_m) + 5
    # A vote goes to each square of 2 x 2 cells that holds it, and a voter has one in each square.
    squares = ((shifts // cell_m).astype(int)[:, None] + _CORNERS + side // 2) @ (side, 1)
    cast = np.sort(squares * len(voters) + pairs["i"][:, None], axis=None)
    keys, tally = np.unique(cast[np.diff(cast, prepend=-1) > 0] // len(voters), return_counts=True)
    away = np.hypot(*(np.array(np.divmod(keys, side)) - side // 2))
    backing = (squares == keys[np.lexsort((away, -tally))[0]]).any(axis=1)

    owners = np.unique(evidence.owner[voters], return_inverse=True)[1]
    backed = np.bincount(owners[np.unique(pairs["i"][backing])], minlength=owners.max() + 1)
    fits = (backed >= _FITS * np.bincount(owners)) & (backed >= _LEAST_POINTS)
    return np.median(shifts[backing], axis=0) if fits.any() else None
