"""Reviews as labelled patches: what was confirmed has its class, and what was rejected none."""

from functools import partial

import numpy as np
import shapely
import sqlalchemy as sa

from ...config.errors import BadInputError
from ...models.datasets.labelled import Annotated, LabelledImage
from ...models.datasets.patches import CUT_PX
from ...models.manifest import BACKGROUND
from ...schemas.tables import crops, findings
from ..evidence.pictures import decode
from ..shapes import linked_groups

_PER_FINDING, _OFF_MIDDLE_PX = 4, 32


def reviewed_patches(connection: sa.Connection) -> list[LabelledImage]:
    """Beside a confirmed finding, surface where nothing was found is background too."""
    pictures = (
        sa.func.coalesce(crops.c.detail, crops.c.jpeg).label("jpeg"),
        sa.func.coalesce(crops.c.detail_box, crops.c.box).label("box"),
    )
    columns = findings.c["id", "image", "defect", "defect_class", "review", "samples_px"]
    judged = findings.c.review.in_(["confirmed", "rejected"])
    rows = connection.execute(
        sa.select(*columns, *pictures).join(crops).where(judged).order_by(findings.c.id)
    ).all()
    if not rows:
        raise BadInputError("Nothing has been reviewed yet: see `soffit serve`")

    patches, groups = [], _groups([(row.image, row.defect) for row in rows])
    for row, group in zip(rows, groups, strict=True):
        corner, last = np.array(row.box[:2]), np.subtract(row.box[2:], row.box[:2]) - CUT_PX
        if last.min() < 0:
            continue
        standing = findings.c.review.is_(None) | (findings.c.review == "confirmed")
        others = sa.select(findings.c.outline_px).where(findings.c.image == row.image, standing)
        damage = shapely.STRtree(list(connection.scalars(others)))
        wanted = np.frombuffer(row.samples_px, "<f4").reshape(-1, 2) - corner - CUT_PX / 2
        starts = np.clip(wanted, 0, last)
        starts = starts[np.abs(starts - wanted).max(axis=1) <= _OFF_MIDDLE_PX].astype(int)
        starts = starts[:: max(-(-len(starts) // _PER_FINDING), 8)]
        label = row.defect_class if row.review == "confirmed" else BACKGROUND
        cuts = [(label, start) for start in starts]
        cuts += [(BACKGROUND, last * each) for each in ((0, 0), (0, 1), (1, 0), (1, 1))]
        for number, (name, start) in enumerate(cuts):
            square = shapely.box(*(corner + start), *(corner + start + CUT_PX))
            if name != BACKGROUND or not len(damage.query(square, "intersects")):
                load = partial(_cut, row.jpeg, *start.tolist())
                patches.append(
                    LabelledImage(f"finding-{row.id}-{number}", load, group=group, label=name)
                )
    return patches


def _groups(rows: list[tuple[int, int | None]]) -> list[str]:
    """Photos that show one defect stay on one side of a split."""
    keys = np.array([(2 * image, 2 * (defect or -image) + 1) for image, defect in rows])
    unique, places = np.unique(keys, return_inverse=True)
    first = {
        n: group[0] for group in linked_groups(len(unique), places.reshape(-1, 2).T) for n in group
    }
    return [f"place-{first[n]}" for n in places.reshape(-1, 2)[:, 0]]


def _cut(jpeg: bytes, left: int, top: int) -> Annotated:
    return Annotated(decode(jpeg)[top : top + CUT_PX, left : left + CUT_PX].copy())
