"""The thresholds that choose a placement method, and set the errors of positions and scales.

No file states its true error, so the errors are allowances. docs/placement.md summarises them.
"""

# The error of a position.
GPS_ERROR_M = 3.0  # A drone's uncorrected GPS fix.
SOLVED_ERROR_M = 1.5  # Photogrammetry averages many GPS fixes, but keeps their common bias.
RTK_ERROR_M = 0.2  # A fix that a base station corrected.
SOLVED_TO_SURFACE_ERROR_M = 0.03  # A solved camera and its surface share that bias.
LOGGED_ANGLE_ERROR_RAD = 0.05  # A drone's compass and gimbal.
SOLVED_ANGLE_ERROR_RAD = 0.002  # Angles that photogrammetry solved.
ORTHOMOSAIC_ERROR_M = 1.0  # A raster does not say how well it was georeferenced.
ORTHOMOSAIC_ERROR_PX = 2  # This applies instead where the pixels are coarse.
MESH_ERROR_M = 0.05  # How far the real surface may be from a mesh.
DSM_ERROR_CELLS = 2  # How far the real surface may be from a DSM, which blurs edges.
TAKE_OFF_ERROR_M = 1  # A drone's barometric height above take-off drifts.
RELIEF_RATIO = 0.25  # Of the range: how far ground and structure stand off any plane.
RANGE_HOLDS_RAD = 0.25  # Towards this angle off the axis, a range measured on it stops helping.
REACH_RATIO = 1.5  # Of the range: how far from a camera its findings may be, if no ray is cast.
UNKNOWN_REACH_M = 30.0  # The same distance where no range is known.

# The relative error of a scale.
ORTHOMOSAIC_SCALE_ERROR_RATIO = 0.02  # A raster's pixel size is well known.
GSD_ERROR_RATIO = 0.05  # A ground sample distance that the user gave.
DISTANCE_ERROR_RATIO = 0.10  # A distance that the user gave, which varies during a flight.
LASER_ERROR_RATIO = 0.02  # A laser range in the tags.
CAMERA_ONLY_SCALE_ERROR_RATIO = 0.15  # A range and a focal length, with the slant unknown.
CALIBRATED_LENS_ERROR_RATIO = 0.01  # A focal length from a calibration.
NOMINAL_LENS_ERROR_RATIO = 0.05  # A focal length from the maker's specification.
TILT_ERROR_RATIO = 0.25  # Of the stretch in a slanting view, since the surface's tilt is uncertain.
MESH_TILT_ERROR_RATIO = 0.1  # The same for a mesh, which gives the tilt.
DECK_HEIGHT_ERROR_M = 0.2  # A deck is not level at the height that the user gave.
DSM_RANGE_ERROR_CELLS = 0.5  # The part of a DSM's error that changes the range.
MIN_DSM_NORMAL_COSINE = 0.5  # A steeper part of a DSM may be a false wall, and settles no grade.
MAX_SCALE_ERROR_RATIO = 1  # A scale with more error than this settles no grade.
MIN_VIEW_COSINE = 0.2  # From the normal. Flatter views are held at this, to keep errors finite.

# Which surface a ray is cast onto.
MIN_GRAZING_DEG = 10  # A ray that meets a guessed plane at less than this says little of a place.
MIN_DECK_GRAZING_DEG = 2  # The same for a deck, whose height is known.
MIN_DSM_DIP_DEG = 10  # A DSM has a false wall under a deck's edge, which would stop a level ray.
STEEP_VIEW_SINE = 0.5  # With only a range, a steeper view is of a level surface, not of a wall.
FROM_ABOVE_SINE = 0.7  # A photo that looks down by about 45 degrees or more is a plan view.
MIN_FLYING_HEIGHT_M = 0.5  # Below this, the take-off plane cannot be what the photo shows.
MAX_FLYING_HEIGHT_M = 10_000  # Above this, the tag is wrong.
MIN_HIT_RATIO = 0.5  # Of a finding's rays. If fewer hit a surface, the next one is tried.
MIN_FOOTPRINT_HIT_RATIO = 0.1  # The same for a whole photo, much of which may be sky.
MAX_RANGE_SPREAD_RATIO = 0.3  # A ray this far off its finding's median range passed an edge.
MAX_RANGE_JUMP_RATIO = 1.5  # Between neighbouring rays. A greater jump hides ground between them.

# Whether a pose file, calibration, DSM or mesh belongs to a photo.
MAX_POSE_DISTANCE_M = 25.0  # From the GPS tags. A farther pose is another photo's of that name.
MAX_POSE_GAP_DAYS = 1  # From the capture date, which may be in another time zone.
MAX_ASPECT_ERROR_RATIO = 0.015  # Resizing rounds a photo's sides. More than this is a crop.
DSM_REACH_M = 200  # From its edge, since a camera may look in from outside.
MESH_REACH_M = 500  # From its bounds. A farther mesh is of another site, or lacks its offset.
DATUM_TOLERANCE_M = 5.0  # A DSM that is farther off the tags' ground is in another datum.
UNCHECKED_DATUM_RATIO = 0.2  # Of the flying height: the error of a datum that tags cannot check.
