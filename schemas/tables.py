"""The tables, in a schema that only Soffit uses. People read the views in `views.sql`."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from .wkb import NO_SRID, Shape

STORE = "soffit_store"
metadata = MetaData(schema=STORE)


def _table(name: str, *columns: Any) -> Table:  # noqa: ANN401
    return Table(name, metadata, Column("id", Integer, Identity(), primary_key=True), *columns)


def _link(name: str, table: str, required: bool = False) -> Column[int]:
    key = ForeignKey(f"{table}.id", ondelete="CASCADE" if required else "SET NULL")
    return Column(name, Integer, key, nullable=not required, index=True)


def _columns(kind: Any, *names: str, required: bool = False) -> list[Column[Any]]:  # noqa: ANN401
    return [Column(name, kind, nullable=not required) for name in names]


def _geometry(name: str, kind: str, srid: int = 4326) -> Column[Any]:
    return Column(name, Shape(kind, srid))


assets = _table(
    "assets",
    Column("asset_id", Text, nullable=False, unique=True),
    *_columns(Text, "name", "state", "structure_number", "flag"),
    *_columns(Double, "length_m", "width_m"),
    Column("in_inventory", Boolean, nullable=False, server_default=false()),
    Column("attributes", JSONB),  # Every column of the inventory.
    _geometry("geom", "GEOMETRY"),
    # The outline, or around a point or a line all the ground that the asset may cover.
    _geometry("reach", "GEOMETRY"),
    Column("stale", Boolean, nullable=False, server_default=false()),  # Needs assessing.
)
Index("ix_assets_stale", assets.c.id, postgresql_where=assets.c.stale)

# The names of the inventories' columns, in the order in which they came.
source_columns = _table("source_columns", Column("name", Text, nullable=False, unique=True))

# Outlines from a map layer, and quantities from the NBI's element data.
elements = _table(
    "elements",
    _link("asset", "assets", required=True),
    *_columns(Text, "element", "material"),
    *_columns(Integer, "number", "parent_number"),
    *_columns(Double, "total_quantity", "cs1", "cs2", "cs3", "cs4"),
    _geometry("geom", "MULTIPOLYGON"),
)

runs = _table(
    "runs",
    *_columns(Text, "source", "bundle", required=True),
    Column("started_at", DateTime(timezone=True), nullable=False, server_default=func.now()),
    Column("finished_at", DateTime(timezone=True)),
    *_columns(Text, "flow_run_id", "error"),
    Column("counts", JSONB),  # Files by outcome.
)

images = _table(
    "images",
    *_columns(Text, "sha256", "bundle", required=True),  # Of the file and its sidecars.
    UniqueConstraint("sha256", "bundle"),
    Column("facts", JSONB, nullable=False),  # An ImageFacts.
    _geometry("valid_px", "MULTIPOLYGON", srid=NO_SRID),  # All but the collar.
    Column("file_date", Date, nullable=False),
    Column("stated_asset_id", Text),
    Column("stated_date", Date),
    *_columns(Double, "stated_gsd_mm", "stated_distance_m"),
    # What follows from the above and the files around it. It is worked out again while unplaced.
    Column("placed", Boolean, nullable=False, server_default=false()),
    _link("placed_in", "runs"),
    Column("placed_with", JSONB),  # The version of each document that might have borne on it.
    Column("used", ARRAY(Text)),  # The documents that did.
    *_columns(Text, "named_asset_id", "named_element", "named_material", "unread_notes"),
    Column("named_date", Date),
    *_columns(Text, "method", "remark"),
    *_columns(Double, "error_m", "gsd_mm"),
    _geometry("footprint", "MULTIPOLYGON"),
    _geometry("reach", "GEOMETRY"),  # The ground that it may show,
    _geometry("aim", "GEOMETRY"),  # and that its middle may.
    # What follows from all that and the inventory. It is worked out again while stale.
    Column("stale", Boolean, nullable=False, server_default=false()),
    Column("date", Date),
    Column("date_assumed", Boolean),
    Column("unassigned_because", Text),
)
Index("ix_images_unplaced", images.c.id, postgresql_where=~images.c.placed)
Index("ix_images_stale", images.c.id, postgresql_where=images.c.stale)

# The ledger: one row for every file ever listed.
files = _table(
    "files",
    Column("uri", Text, nullable=False, unique=True),
    Column("version", Text),  # Changes with the file or a sidecar. Null means try again.
    Column("stem", Text, nullable=False, index=True),  # The name by which a pose file knows it.
    Column("sidecars", ARRAY(Text), nullable=False),
    Column("modified_on", Date, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("reason", Text),
    _link("run", "runs"),  # The last one that took it.
    _link("image", "images"),
)

# What each file that might be a pose file, a surface or notes turned out to be.
documents = _table(
    "documents",
    Column("uri", Text, nullable=False, unique=True),
    Column("version", Text, nullable=False),
    *_columns(Text, "kind", "about", "problem"),
    Column("names", ARRAY(Text), nullable=False),
    Column("applied", Boolean, nullable=False),  # The images have been checked against it.
)

# One asset's images of one visit, with their condition record.
surveys = _table(
    "surveys",
    _link("asset", "assets", required=True),
    *_columns(Date, "date", "last_date", required=True),
    Column("date_assumed", Boolean, nullable=False),
    *_columns(Integer, "image_count", "defect_count", "crack_count", "severe_count"),
    *_columns(Integer, "ungraded_count", "suspected_count", "uncounted_count"),
    *_columns(Integer, "worst_state", "possible_state"),
    *_columns(Double, "crack_length_m", "max_width_mm", "defect_area_m2", "coverage", "gsd_mm"),
    Column("profile", Text),
)

# Which assets an image shows. An orthomosaic may show several.
sightings = _table(
    "sightings",
    _link("image", "images", required=True),
    _link("asset", "assets", required=True),
    _link("survey", "surveys"),
    UniqueConstraint("image", "asset"),
)

findings = _table(
    "findings",
    _link("image", "images", required=True),
    Column("defect_class", Text, nullable=False),
    Column("score", Double, nullable=False),
    *_columns(Text, "apparent_element", "apparent_severity"),
    _geometry("outline_px", "MULTIPOLYGON", srid=NO_SRID),
    *_columns(Double, "length_px", "width_px", "max_width_px"),
    *_columns(Double, "max_width_low_px", "max_width_high_px"),
    # These are worked out again whenever the image is placed,
    Column("method", Text),
    *_columns(Double, "error_m", "lon", "lat", "height_m", "low_m", "high_m", "scale_error"),
    Column("mm_per_px", ARRAY(Double)),
    _geometry("geom", "MULTIPOLYGON"),
    _geometry("sight", "GEOMETRY"),
    # and the rest whenever it is stale.
    *_columns(Text, "element", "material"),
    _link("asset", "assets"),
    Column("suspected", Boolean),
    *_columns(Text, "uncounted_because", "severity", "severity_basis"),
    *_columns(Double, "gsd_mm", "length_m", "area_m2", "extent_mm", "width_mm", "max_width_mm"),
    *_columns(Double, "max_width_low_mm", "max_width_high_mm"),
    *_columns(Integer, "state", "possible_state"),
    _link("defect", "defects"),
)

defects = Table(
    "defects",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # That of its first finding.
    _link("survey", "surveys", required=True),
    Column("best_finding", Integer, nullable=False),  # The one that it is measured from.
    Column("finding_count", Integer, nullable=False),
)

for _column in (assets.c.reach, images.c.reach, images.c.footprint, findings.c.geom):
    Index(f"ix_{_column.table.name}_{_column.name}", _column, postgresql_using="gist")
