"""Fits a bundle to labelled images by a recipe."""

from .. import prepare_libraries

prepare_libraries()
