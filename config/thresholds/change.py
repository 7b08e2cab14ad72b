"""Thresholds for change between surveys, and for carrying a review over to a new scan."""

# Whether another image is fine enough to show a finding: it has this many pixels for each of the
# finding's own (two flights at one height differ so much),
AS_FINE_RATIO = 0.85
# or the finding would still be this large in it, which no model misses for its smallness.
CLEAR_WIDTH_PX = 2.0
CLEAR_AREA_PX = 150.0**2

WHOLE_SHARE = 0.9  # Of a defect, to have been seen whole: its very ends may be cut off.
PART_SHARE = 0.1  # Of a finding, that no better one shows, for it to be a part of its defect.

# Two scans of an unchanged defect differ by up to this much, so growth has to be more.
LENGTH_NOISE_SHARE = 0.2
LENGTH_NOISE_PX = 100
AREA_NOISE_SHARE = 0.35
# Widths are compared if the earlier survey showed this share of the crack as it is now;
WIDTH_SEEN_SHARE = 0.5
# with its typical width then, and not its greatest, if the later one shows this share of it.
SAME_PART_SHARE = 0.75

# A file that was saved again is the same picture if it keeps this share of its visual words.
SAME_PICTURE_SHARE = 0.5
# A reviewed finding replaces a rescan's if they overlap by this share, within this many pixels.
SAME_FINDING_SHARE = 0.5
SAME_FINDING_PX = 12
