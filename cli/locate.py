"""`soffit locate`."""

import json
from argparse import Namespace

from ..config.settings import Settings
from ..schemas.values import Overrides
from ..tasks.services.locate import locate as locate_pixel
from .terminal import say


def locate(arguments: Namespace, _: Settings) -> int:
    stated = Overrides(gsd_mm=arguments.gsd_mm, distance_m=arguments.distance_m)
    pixel, named = (
        (arguments.col, arguments.row),
        (arguments.poses, arguments.surface, arguments.height_m),
    )
    located = locate_pixel(arguments.image, pixel, stated, *named)
    summary = located.spot.summary()
    if arguments.json:
        print(json.dumps(summary | {"used": located.used, "remarks": located.remarks}, indent=2))
        return 0
    for name, value in summary.items():
        say(f"{name:9} {'unknown' if value is None else value}")
    for name, lines in (("used", located.used), ("remark", located.remarks)):
        for line in lines:
            say(f"{name:9} {line}")
    return 0
