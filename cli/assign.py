"""`soffit assign`."""

from ..config.errors import BadInputError
from ..config.text import plural
from .options import AssetId
from .site import Site, transaction
from .terminal import say, say_all


def assign(asset: AssetId, paths: list[str], /, *, all: bool = False, site: Site) -> None:
    """Give stored images an asset, with no rescan.

    Args:
        asset: The asset's id.
        paths: Files, folders or s3:// URIs.
        all: Take every image in a folder, not only the unassigned.
    """
    from ..infra.storage import stored_uri
    from ..schemas.locks import Lock, hold
    from ..tasks.assess.rules import load_rules
    from ..tasks.assess.stage import update_records
    from ..tasks.publish.run_summary import unassessed_lines
    from ..tasks.store.images import override_asset
    from ..tasks.store.sightings import add_asset

    settings = site.settings()
    rules = load_rules(settings)
    count = 0
    with transaction(settings) as (connection, progress):
        progress.stage("Assigning images")
        hold(connection, Lock.ASSESS)
        for path in paths:
            uri = stored_uri(path)
            if not (changed := override_asset(connection, asset, uri, all)):
                which = "image" if all else "image, nor any unassigned one under it"
                raise BadInputError(f"{uri} is not a stored {which}: see `soffit status`")
            count += changed
        created = add_asset(connection, asset)
        _, failed = update_records(connection, rules, progress)
    if created:
        say(f"Created the asset '{asset}', which the inventory lacks")
    say(f"Assigned {plural(count, 'image')} to '{asset}', with no rescan")
    say_all(unassessed_lines(failed))
