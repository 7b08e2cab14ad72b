"""`soffit export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..config.errors import BadInputError
from ..config.text import plural
from ..schemas.layers import LAYERS
from .options import Money
from .site import Site, transaction
from .terminal import say, say_list
from .worklist import warn_of_other_rules

_AS_XML = ("condition", "quantities", "current_quantities")
Layer = Annotated[str, Parameter(choices=LAYERS)]


def export(layer: Layer, file: Path, /, *, budget: Money | None = None, site: Site) -> None:
    """Write a layer to a file.

    Args:
        layer: The layer to write.
        file: A .gpkg, .geojson, .parquet, .csv or .xlsx file, or .xml for federal element data.
        budget: Of the worklist, write only the work that fits this amount.
    """
    from ..tasks.publish.export import layer as layers
    from ..tasks.publish.export.nbi_xml import export_federal

    settings = site.settings()
    federal = file.suffix.lower() == ".xml"
    if budget is not None and layer != "worklist":
        raise BadInputError("--budget is for the worklist")
    if federal and layer not in _AS_XML:
        raise BadInputError("XML is for federal element data: soffit export quantities FILE.xml")
    if not federal:
        layers.check_destination(file)
    with transaction(settings) as (connection, progress):
        warn_of_other_rules(connection, settings)
        if federal:
            count, left_out = export_federal(connection, file)
        else:
            count, left_out = layers.export(connection.engine, layer, file, progress, budget), []
    what = plural(count, "element") if federal else f"{plural(count, 'row')} of {layer}"
    say(f"Wrote {what} to {file}")
    heading = f"{plural(len(left_out), 'element')} left out:"
    say_list(heading, left_out, "see the layer current_quantities")
