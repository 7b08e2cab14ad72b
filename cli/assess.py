"""`soffit assess`."""

from ..config.text import plural
from .site import Site, transaction
from .terminal import say, say_all


def assess(*, site: Site) -> int:
    """Apply a new profile or cost table, with no rescan."""
    from ..tasks.assess.rules import load_rules
    from ..tasks.assess.stage import update_records
    from ..tasks.publish.run_summary import unassessed_lines

    settings = site.settings()
    rules = load_rules(settings)
    with transaction(settings) as (connection, progress):
        count, failed = update_records(connection, rules, progress)
    say(f"Assessed {plural(count, 'asset')} again, by {rules.label}")
    say_all(unassessed_lines(failed))
    return 1 if failed else 0
