"""From masks to outlines and centre lines."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from soffit.models.inference.tiling import Box
from soffit.tasks.detect.contours import outlines_of
from soffit.tasks.geometry.polygons import linked_groups
from soffit.tasks.measure.skeleton import chains, thin

SIDE = 40


@st.composite
def masks(draw):
    """From speckle to smooth blobs, with nothing on the edge."""
    noise = np.random.default_rng(draw(st.integers(0, 2**32))).normal(size=(SIDE - 2,) * 2)
    smooth = cv2.GaussianBlur(noise, (0, 0), draw(st.floats(0.2, 3)))
    return np.pad(smooth > np.quantile(smooth, draw(st.floats(0.2, 0.9))), 1).view(np.uint8)


def regions_and_holes(mask):
    holes = cv2.connectedComponents(1 - mask, connectivity=4)[0] - 2
    return cv2.connectedComponents(mask)[0] - 1, holes


@given(masks())
def test_outlines_are_valid_and_keep_to_their_cells(mask):
    box = Box(0, 0, SIDE, SIDE).moved(100, 200)
    outlines, cells = zip(*outlines_of(mask, box, box), strict=True)
    count, labels = cv2.connectedComponents(mask)
    assert sorted(labels[cell] for cell in cells) == list(range(1, count))
    assert shapely.is_valid(outlines).all()
    whole = shapely.union_all(outlines)
    middles = shapely.points(np.indices(mask.shape)[::-1].transpose(1, 2, 0) + np.r_[100.5, 200.5])
    assert shapely.dwithin(whole, middles[mask == 1], 0.7).all()
    assert not shapely.contains(whole.buffer(-0.7), middles[mask == 0]).any()


@given(masks(), st.integers(5, SIDE - 5))
def test_outlines_meet_wherever_cells_meet_across_a_seam(mask, seam):
    crossings = shapely.points(seam, np.flatnonzero(mask[:, seam - 1] & mask[:, seam]) + 0.5)
    for box in (Box(0, 0, seam, SIDE), Box(seam, 0, SIDE, SIDE)):
        outlines = [outline for outline, _ in outlines_of(mask[box.slices], box, box)]
        assert shapely.intersects(shapely.union_all(outlines), crossings).all()


@given(masks())
def test_thinning_keeps_every_region_and_hole(mask):
    line = mask.copy()
    assert (thin(line) == np.flatnonzero(line)).all()
    assert (line <= mask).all()
    assert regions_and_holes(line) == regions_and_holes(mask)
    assert not cv2.erode(line, np.ones((3, 3), np.uint8)).any()


@given(masks())
def test_chains_are_the_steps_between_pixels_merged(mask):
    thin(mask)
    pixels = np.argwhere(mask)[:, ::-1]
    steps = [
        [(x + 0.5, y + 0.5), (x + dx + 0.5, y + dy + 0.5)]
        for x, y in pixels
        for dx, dy in ((1, 0), (0, 1), (1, 1), (-1, 1))
        if mask[y + dy, x + dx] and not (dx and dy and (mask[y, x + dx] or mask[y + dy, x]))
    ]
    expected = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(steps)))
    found = chains(pixels)
    assert sorted(shapely.length(found)) == pytest.approx(sorted(shapely.length(expected)))
    assert shapely.union_all(found).equals(shapely.union_all(expected))


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_linked_groups_are_the_components_of_the_graph(links):
    pairs = np.array(links, int).reshape(-1, 2).T
    count, labels = connected_components(coo_array((np.ones(len(links)), pairs), (30, 30)), False)
    expected = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    assert [group.tolist() for group in linked_groups(30, pairs)] == expected
