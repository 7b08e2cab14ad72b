"""Thresholds for change between surveys, and for how far a verdict reaches."""

# Whether another image is fine enough to show a finding: it has this many pixels for each of the
# finding's own (two flights at one height differ so much),
AS_FINE_RATIO = 0.85
# or the finding would still be this large in it, which no model misses for its smallness.
CLEAR_WIDTH_PX = 2.0
CLEAR_AREA_PX = 150.0**2

WHOLE_SHARE = 0.9  # Of a defect, to have been seen whole: its very ends may be cut off.
PART_SHARE = 0.1  # Of a finding, that no better one shows, for it to be a part of its defect.

# What another survey's pixels show at one point of a finding. Both views are equally sharp by then.
SAME_SURFACE_CORRELATION = 0.6  # Of the surface around it. Below this, they may be of two places.
VISIBLE_OVER_NOISE = 2.5  # It must stand out so far from what else differs between the views.
CHANGE_OVER_STRAY = 1.25  # A change in a crack must outdo any darkness that only they show nearby.
PRESENT_CONTRAST = 0.5  # The other view shows it, with this share of its contrast,
ABSENT_CONTRAST = 0.25  # or shows sound surface, with less than this.
WIDER_DARKNESS = 1.4  # A crack is wider if its summed darkness grew so much,
WIDER_SPREAD = 1.08  # and is spread so much further. Wet or shaded, it would only be darker.

# What those points say of a defect.
SOUND_SHARE = 0.55  # It is new or looks gone if this share of its place was sound,
STRAY_SHARE = 0.15  # and no more than this share showed it.
LONGER_PX = 64  # A crack is longer, or partly gone, by this much sound surface,
LONGER_SHARE = 0.08  # if that is this share of it.
LARGER_SHARE = 0.3  # Any other defect is larger by this share.
WIDER_SHARE = 0.2  # Of the part that both views show, and as much as would make it longer.
COMPARED_SHARE = 0.5  # With less of it compared, nobody can say that it is as it was.
EARLIER_SURVEYS = 2  # A finding is compared with this many of those before it that show its place.

# A file that was saved again is the same picture if blocks of it differ by less, in grey levels.
RESAVED_MEAN_GREY = 1.0
RESAVED_MAX_GREY = 8.0
# A verdict covers another finding if this share of that lies on what the reviewer saw.
COVERED_SHARE = 2 / 3
# A reviewer's finding replaces another in its image if they overlap so, within this many pixels.
SAME_FINDING_SHARE = 0.5
SAME_FINDING_PX = 12
