"""How far two images are out of step on the map, told from the shapes of the defects in both."""

import numpy as np
from scipy.spatial import KDTree

from ...config.thresholds.merging import SHIFT_CELL_M, SHIFT_FIT_SHARE, SHIFT_MIN_POINTS
from .point_set import PointSet

_VOTING_FINDINGS, _VOTERS_EACH, _MAX_VOTES = 16, 12, 3_000_000  # These bound the work.
_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


def find_shift(points: PointSet, ours: slice, theirs: slice, within_m: float) -> np.ndarray | None:
    """Return the metres east and north that put our points on theirs, or None if no defect fits.

    Some of our points each vote for every shift that would put them on one of theirs.
    """
    world = points.world_m[:, :2]
    mine, others = (np.r_[part][np.isfinite(world[part, 0])] for part in (ours, theirs))
    if not (len(mine) and len(others)):
        return None
    tree = KDTree(world[others], balanced_tree=False)
    voters = _choose_voters(points, mine, tree, within_m)
    votes = KDTree(world[voters]).sparse_distance_matrix(tree, within_m, output_type="ndarray")
    votes = votes[points.class_index[voters[votes["i"]]] == points.class_index[others[votes["j"]]]]
    if not len(votes):
        return None
    shifts = world[others[votes["j"]]] - world[voters[votes["i"]]]
    some = others[::20]
    cell_m = max(SHIFT_CELL_M, float(np.median(points.spacing_px[some] * points.gsd_m[some])))
    winning = _winning_votes((shifts // cell_m).astype(int), votes["i"], int(within_m / cell_m))

    finding = np.unique(points.owner[voters], return_inverse=True)[1]
    agreeing = np.bincount(finding[np.unique(votes["i"][winning])], minlength=finding.max() + 1)
    fits = (agreeing >= SHIFT_FIT_SHARE * np.bincount(finding)) & (agreeing >= SHIFT_MIN_POINTS)
    return np.median(shifts[winning], axis=0) if fits.any() else None


def _choose_voters(points: PointSet, mine: np.ndarray, tree: KDTree, within_m: float) -> np.ndarray:
    """Spread voters along our largest findings, those first that have any of theirs nearby."""
    world = points.world_m[:, :2]
    _, starts, counts = np.unique(points.owner[mine], return_index=True, return_counts=True)
    near = tree.query(world[mine[starts]])[0] <= within_m + SHIFT_CELL_M
    largest = np.argsort(-counts * (0.01 + near), kind="stable")[:_VOTING_FINDINGS]
    picks = [
        np.linspace(0, counts[n] - 1, min(counts[n], _VOTERS_EACH)) + starts[n] for n in largest
    ]
    voters = mine[np.concatenate(picks).astype(int)]
    votes = np.cumsum(tree.query_ball_point(world[voters], within_m, return_length=True))
    return voters[: max(int(np.searchsorted(votes, _MAX_VOTES)), _VOTERS_EACH)]


def _winning_votes(cells: np.ndarray, voter: np.ndarray, radius: int) -> np.ndarray:
    """Tell which votes are in the square of 2 x 2 cells that has the most voters."""
    side, voter_count = 2 * radius + 5, voter.max() + 1
    squares = (cells[:, None] + _CORNERS + side // 2) @ (side, 1)  # The four that hold each vote.
    ballots = np.sort(squares * voter_count + voter[:, None], axis=None)
    ballots = ballots[np.diff(ballots, prepend=-1) > 0]  # A voter counts once in each square.
    keys, tally = np.unique(ballots // voter_count, return_counts=True)
    away = np.hypot(*(np.array(np.divmod(keys, side)) - side // 2))
    return (squares == keys[np.lexsort((away, -tally))[0]]).any(axis=1)
