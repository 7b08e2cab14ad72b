"""`soffit assess`."""

from ..config.text import plural
from .site import Site, transaction
from .terminal import say


def assess(*, site: Site) -> None:
    """Apply a new profile or cost table, with no rescan."""
    from ..config.grading import Rules
    from ..tasks.assess.stage import update_records

    settings = site.settings()
    rules = Rules.of(settings)
    with transaction(settings) as (connection, progress):
        count = update_records(connection, rules, progress)
    say(f"Assessed {plural(count, 'asset')} again. All follow {rules.label}")
