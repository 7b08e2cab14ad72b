"""`soffit export`."""

from argparse import Namespace

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..config.text import first_lines, plural
from ..infra.database import open_database
from ..tasks.publish.export import layer
from ..tasks.publish.export.nbi_xml import export_federal
from .terminal import say, say_all, show_progress
from .worklist import warn_of_other_rules

_AS_XML = ("condition", "quantities", "current_quantities")


def export(arguments: Namespace, settings: Settings) -> int:
    name, path, left_out = arguments.layer, arguments.file, []
    if arguments.budget is not None and name != "worklist":
        raise BadInputError("--budget is for the worklist")
    if (federal := path.suffix.lower() == ".xml") and name not in _AS_XML:
        raise BadInputError("XML is for federal element data: soffit export quantities FILE.xml")
    if not federal:
        layer.check_destination(path)
    with show_progress() as progress, open_database(settings) as engine, engine.connect() as reader:
        warn_of_other_rules(reader, settings)
        if federal:
            count, left_out = export_federal(reader, path)
        else:
            count = layer.export(engine, name, path, progress, arguments.budget)
    what = plural(count, "element") if federal else f"{plural(count, 'row')} of {name}"
    say(f"Wrote {what} to {path}")
    if left_out:
        say(f"{plural(len(left_out), 'element')} left out:")
        say_all(first_lines(left_out, "see the layer current_quantities"))
    return 0
