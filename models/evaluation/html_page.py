"""Writes the evaluation reports, each as one HTML file that needs no network."""

import base64
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import numpy as np
from markupsafe import Markup


@dataclass(frozen=True)
class Picture:
    """An entry in a gallery: a crop as it is, and with outlines or a heat map on it."""

    caption: Markup
    footnote: str
    plain: str  # Both are data URLs.
    marked: str
    rank: float = 0.0  # Where there are too many, the highest are shown.


def data_url(rgb: np.ndarray) -> str:
    """Encode a picture as a JPEG data URL."""
    encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def write_page(path: Path, template: Path, **values: object) -> None:
    """Render a template that extends this package's page.html, and write it to `path`."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(pages.get_template(template.name).render(values), "utf-8", "replace")
