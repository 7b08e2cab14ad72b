"""`soffit report`."""

from argparse import Namespace

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..infra.database import open_database
from ..infra.scratch import replacing
from ..tasks.publish.report.render import FORMATS, render_report
from ..tasks.store.queries import asset_named
from .terminal import say, show_progress


def report(arguments: Namespace, settings: Settings) -> int:
    if (kind := arguments.file.suffix[1:].lower()) not in FORMATS:
        raise BadInputError(
            f"Cannot tell a format from '{arguments.file.name}': end it in .pdf or .html"
        )
    with show_progress() as progress, open_database(settings) as engine, engine.connect() as reader:
        progress.stage("Writing the report")
        reader.execution_options(isolation_level="REPEATABLE READ")
        content = render_report(reader, asset_named(reader, arguments.asset), kind, settings)
    with replacing(arguments.file) as draft:
        draft.write_bytes(content)
    say(f"Wrote {arguments.file}")
    return 0
