"""Images that outlast their files, the log of verdicts, and comparisons between surveys."""

from pathlib import Path

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Add the tables, enter the verdicts that stand in the log, and mark all records stale."""
    op.execute(Path(__file__).with_suffix(".sql").read_text("utf-8"))
