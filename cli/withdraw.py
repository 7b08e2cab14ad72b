"""`soffit withdraw` and `soffit reinstate`."""

import datetime
from typing import Annotated

from ..config.errors import BadInputError
from ..config.fields import survey_date
from ..config.text import plural
from .options import AssetId, parsed_by
from .site import Site, transaction
from .terminal import say, say_all

Date = Annotated[datetime.date | None, parsed_by(survey_date, "DATE")]


def withdraw(*paths: str, asset: AssetId | None = None, date: Date = None, site: Site) -> int:
    """Take images or a survey out of the records. Nothing is deleted.

    Args:
        paths: Files, folders or s3:// URIs.
        asset: With --date, that survey of this asset.
        date: Only images of this day, as 2026-05-31.
    """
    return _change(paths, asset, date, site, back=False)


def reinstate(*paths: str, asset: AssetId | None = None, date: Date = None, site: Site) -> int:
    """Bring back what was withdrawn, with its reviews.

    Args:
        paths: Files, folders or s3:// URIs.
        asset: All that was withdrawn from this asset.
        date: Only the survey of this day, as 2026-05-31.
    """
    return _change(paths, asset, date, site, back=True)


def _change(
    paths: tuple[str, ...], asset: str | None, date: datetime.date | None, site: Site, back: bool
) -> int:
    if not (paths or (asset and (date or back))):
        raise BadInputError("Name files or folders, or a survey with --asset and --date")
    from ..infra.storage import stored_uri
    from ..tasks.assess.rules import load_rules
    from ..tasks.assess.stage import update_records
    from ..tasks.publish.run_summary import unassessed_lines
    from ..tasks.store import asset_queries, withdrawals

    settings = site.settings()
    rules = load_rules(settings)
    with transaction(settings) as (connection, progress):
        key = asset_queries.asset_named(connection, asset) if asset else None
        dates = (date, date) if date else None
        if key and date and back:  # A withdrawn survey has no record to give its days.
            span = datetime.timedelta(rules.survey_days)
            dates = date - span, date + span
        elif key and date:
            dates = withdrawals.survey_around(connection, key, date)
        chosen = withdrawals.Selection(list(map(stored_uri, paths)), key, dates)
        if not (
            count := (withdrawals.reinstate if back else withdrawals.withdraw)(connection, chosen)
        ):
            which = "withdrawn image" if back else "image in the records"
            raise BadInputError(f"No {which} fits that: see `soffit export images images.csv`")
        _, failed = update_records(connection, rules, progress)
    if back:
        say(f"Reinstated {plural(count, 'image')}")
    else:
        say(f"Withdrew {plural(count, 'image')}. To bring that back: soffit reinstate")
    say_all(unassessed_lines(failed))
    return 1 if failed else 0
