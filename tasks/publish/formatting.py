"""Records in words, the same in the terminal, the pages and the report."""

from collections.abc import Iterator
from typing import Any

from ...config.text import plural
from ...config.text import unit_symbol as unit

Record = dict[str, Any]
METHODS = {
    "georeferenced": "Orthomosaic",
    "camera_position": "Only the camera's position",
    "none": "No position",
}
_MATERIAL_BASES = {
    "user": "as stated",
    "element_layer": "by the element layer",
    "inventory": "by the inventory",
    "appearance": "by its look",
    "rebar": "since rebar shows",
}


def words(name: str | None) -> str:
    return (name or "unknown").replace("_", " ").capitalize()


def number(value: float | None, places: int = 0) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.{places}f}"


def percent(share: float | None) -> str:
    return "Unknown" if share is None else f"{share:.0%}"


def state(record: Record) -> str:
    """Of a defect, an element or an asset."""
    sure, possible = record.get("worst_state", record.get("state")), record["possible_state"]
    if record.get("suspected"):
        return "Suspected"
    if sure is not None:
        return f"CS{sure}" if possible == sure else f"CS{sure} to CS{possible}"
    if "defect_count" not in record or record["defect_count"]:
        return "Ungraded" if possible else "No state"
    aside = record.get("uncounted_count") or record.get("suspected_count")
    return "None counted" if aside else "None found"


def colour_state(record: Record) -> int:
    """0 unless a state is sure. Good is never shown for what may be worse."""
    sure, possible = record.get("worst_state", record.get("state")), record["possible_state"]
    return sure if sure and not record.get("suspected") and (sure > 1 or possible == 1) else 0


def width(defect: Record, name: str = "width") -> str:
    value, low, high = (defect[f"{name}{part}_mm"] for part in ("", "_low", "_high"))
    if value is None:
        return "Unknown"
    places = 2 if value < 1 else 1
    if low is None:
        return f"About {value:.{places}f} mm"
    return f"{value:.{places}f} mm ({low:.{places}f} to {high:.{places}f})"


def size(defect: Record) -> str:
    if defect["length_m"] is not None and defect["max_width_mm"] is not None:
        return f"{defect['length_m']:.2f} m long, up to {defect['max_width_mm']:.1f} mm wide"
    if defect["area_m2"] is not None:
        return f"{defect['area_m2']:.3g} m²"
    return "Not measured" if defect["gsd_mm"] else "No scale"


def material(defect: Record) -> str:
    """Name a defect's material, and say how it is known."""
    basis = _MATERIAL_BASES.get(defect["material_basis"])
    return words(defect["material"]) + (f", {basis}" if basis else "")


def uncounted_lines(suspected: int, noun: str, uncounted: int, where: str) -> Iterator[str]:
    """Say what a summary's counts leave out. `where` is the place that gives the reasons."""
    if suspected:
        yield f"{plural(suspected, f'suspected {noun}')} to review, in no state, quantity or cost"
    if uncounted:
        yield f"{plural(uncounted, 'finding')} kept but not counted: see {where} for why"


def work(plan: Record) -> str:
    amount = f", {plan['quantity']:,.2f} {unit(plan['unit'])}" if plan["quantity"] else ""
    return plan["action"] + amount


def cost(plan: Record) -> str:
    return "Unknown" if plan["cost"] is None else f"{plan['cost']:,.0f} {plan['currency']}"


def date(record: Record) -> str:
    return f"{record['date']}{' (assumed)' * bool(record.get('date_assumed'))}"


def health(record: Record) -> str:
    best, low = record["health_index"], record["health_index_low"]
    if best is None:
        return "Unknown"
    # Rounded down, so that a bridge with any damage never shows 100.
    return f"{int(best)}" if best - low < 1 else f"{int(low)} to {int(best)}"


def placing(defect: Record) -> str:
    method = METHODS.get(defect["method"]) or words(defect["method"]).replace(" ", ", on ", 1)
    return method + (f", within {defect['error_m']:.1f} m" if defect["error_m"] else "")
