"""Soffit: drone and survey imagery in, condition records per asset out. See docs/python.md."""

from .api import measure_crack, predict, read_layer, run
from .config.errors import BadInputError, SoffitError

__all__ = ["BadInputError", "SoffitError", "measure_crack", "predict", "read_layer", "run"]
