"""Numbers as people type them and spreadsheets save them."""

import math
import re
import unicodedata


def read_number(text: str) -> float | None:
    """Read a finite number with a decimal point or comma, and any marks between its thousands."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(
        r"-?\d{1,3}([ ,.'])\d{3}(\1\d{3})*(?!\1)[.,]\d+"
        r"|-?\d{1,3}([ ,.])\d{3}(\3\d{3})+",
        text,
    ):
        text = text.replace(re.sub(r"[-\d]", "", text)[0], "")
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
