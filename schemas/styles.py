"""The colours of condition states, and QGIS styles that use them."""

STATE_COLOURS = {3: "#cf3b32", 2: "#e69f00", 1: "#1b9e77", 0: "#7a7f9e"}  # 0 is no state.
_LABELS = {3: "CS3 poor", 2: "CS2 fair", 1: "CS1 good", 0: "No state"}
_SYMBOLS = {
    "Point": ("marker", "SimpleMarker", {"color": "{}", "outline_color": "#ffffff", "size": "3.5"}),
    "Line": ("line", "SimpleLine", {"line_color": "{}", "line_width": "0.6"}),
    "Polygon": (
        "fill",
        "SimpleFill",
        {"style": "no", "outline_color": "{}", "outline_width": "0.6"},
    ),
}


def _by_state(kind: str, column: str) -> tuple[str, str]:
    symbol, layer, options = _SYMBOLS[kind]
    categories = symbols = ""
    for state, colour in STATE_COLOURS.items():
        values = "".join(
            f'<Option type="QString" name="{name}" value="{value.format(colour)}"/>'
            for name, value in options.items()
        )
        categories += (
            f'<category value="{state}" symbol="{state}" label="{_LABELS[state]}" render="true"/>'
        )
        symbols += (
            f'<symbol type="{symbol}" name="{state}" alpha="1"><layer class="{layer}" enabled="1">'
        )
        symbols += f'<Option type="Map">{values}</Option></layer></symbol>'
    return kind, (
        '<qgis version="3.28" styleCategories="Symbology">'
        f'<renderer-v2 type="categorizedSymbol" attr="coalesce({column}, 0)">'
        f"<categories>{categories}</categories><symbols>{symbols}</symbols></renderer-v2></qgis>"
    )


STYLES = {
    **dict.fromkeys(
        ("findings", "observations", "defects"), _by_state("Polygon", "condition_state")
    ),
    "cracks": _by_state("Line", "condition_state"),
    **dict.fromkeys(("condition", "worklist"), _by_state("Point", "worst_state")),
}
