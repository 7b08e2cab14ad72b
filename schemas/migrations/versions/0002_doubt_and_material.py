"""A finding's apparent material, its doubt and its kind of head."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add the columns, and mark the records that the new rules change."""
    op.execute(Path(__file__).with_suffix(".sql").read_text("utf-8"))
