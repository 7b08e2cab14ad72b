"""The colour that a record is shown in, on the map, the pages, the report and in QGIS."""

from html import escape

from ..config.thresholds.grading import SETTLED_SHARE

UNSETTLED, NONE_FOUND = 0, 4  # Beside the condition states 1 to 3.
COLOURS = {3: "#cf3b32", 2: "#e69f00", 1: "#1b9e77", UNSETTLED: "#7a7f9e", NONE_FOUND: "#4a90c9"}
LABELS = {
    3: "CS3 poor",
    2: "CS2 fair",
    1: "CS1 good",
    UNSETTLED: "Not settled, or suspected",
    NONE_FOUND: "None found",
}
_SYMBOLS = {
    "Point": ("marker", "SimpleMarker", {"color": "{}", "outline_color": "#ffffff", "size": "3.5"}),
    "Line": ("line", "SimpleLine", {"line_color": "{}", "line_width": "0.6"}),
    "Polygon": (
        "fill",
        "SimpleFill",
        {"style": "no", "outline_color": "{}", "outline_width": "0.6"},
    ),
}
# QGIS writes another header when a user saves a style, so one that has this is unedited.
QML_HEADER = '<qgis version="3.28" styleCategories="Symbology"><renderer-v2'


def _colour(state: str, row: str, exception: str) -> str:
    """Return SQL that QGIS reads too. What may be worse than good is never shown as good."""
    is_sure = f"{row}{state} > 1 OR ({row}{state} = 1 AND {row}possible_state = 1)"
    return f"CASE {exception} WHEN {is_sure} THEN {row}{state} ELSE {UNSETTLED} END"


def defect_colour(row: str, state: str = "state") -> str:
    """Return SQL for a defect's key in `COLOURS`. `row` qualifies its columns, as in "d."."""
    return _colour(state, row, f"WHEN {row}suspected THEN {UNSETTLED}")


def record_colour(row: str, of_element: bool = False) -> str:
    """Return the same for an asset, a survey or an element. Too coarse a look settles nothing."""
    counts = ("defect",) if of_element else ("defect", "suspected", "uncounted")
    none_found = " + ".join(f"{row}{name}_count" for name in counts) + " = 0"
    too_coarse = f"{row}settled_coverage < {SETTLED_SHARE} * {row}coverage"
    if not of_element:
        too_coarse += f" OR {row}fly_distance_m IS NOT NULL"
    unsettled = f"WHEN coalesce({row}worst_state, 1) = 1 AND ({too_coarse}) THEN {UNSETTLED}"
    return _colour("worst_state", row, f"{unsettled} WHEN {none_found} THEN {NONE_FOUND}")


def _qgis_style(kind: str, expression: str, keys: tuple[int, ...]) -> tuple[str, str]:
    symbol, layer, options = _SYMBOLS[kind]
    categories = symbols = ""
    for key in keys:
        values = "".join(
            f'<Option type="QString" name="{name}" value="{value.format(COLOURS[key])}"/>'
            for name, value in options.items()
        )
        categories += (
            f'<category value="{key}" symbol="{key}" label="{LABELS[key]}" render="true"/>'
        )
        symbols += (
            f'<symbol type="{symbol}" name="{key}" alpha="1"><layer class="{layer}" enabled="1">'
            f'<Option type="Map">{values}</Option></layer></symbol>'
        )
    return kind, (
        f'{QML_HEADER} type="categorizedSymbol" attr="{escape(expression)}">'
        f"<categories>{categories}</categories><symbols>{symbols}</symbols></renderer-v2></qgis>"
    )


_OF_DEFECTS = defect_colour("", "condition_state"), (3, 2, 1, UNSETTLED)
STYLES = {
    **dict.fromkeys(("findings", "observations", "defects"), _qgis_style("Polygon", *_OF_DEFECTS)),
    "cracks": _qgis_style("Line", *_OF_DEFECTS),
    **dict.fromkeys(
        ("condition", "worklist"), _qgis_style("Point", record_colour(""), (*COLOURS,))
    ),
}
