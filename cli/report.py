"""`soffit report`."""

from pathlib import Path

from ..config.errors import BadInputError
from .options import AssetId
from .site import Site, transaction
from .terminal import say


def report(asset: AssetId, file: Path, /, *, site: Site) -> None:
    """Write an asset's inspection report.

    Args:
        asset: The asset's id.
        file: A .pdf or .html file.
    """
    from ..infra.scratch import replacing
    from ..tasks.publish.report.render import FORMATS, render_report
    from ..tasks.store.asset_queries import asset_named

    settings = site.settings()
    if (kind := file.suffix[1:].lower()) not in FORMATS:
        raise BadInputError(f"Cannot tell a format from '{file.name}': end it in .pdf or .html")
    with transaction(settings, snapshot=True) as (connection, progress):
        progress.stage("Writing the report")
        content = render_report(connection, asset_named(connection, asset), kind, settings)
    with replacing(file) as draft:
        draft.write_bytes(content)
    say(f"Wrote {file}")
