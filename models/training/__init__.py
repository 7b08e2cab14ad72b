"""Fits a bundle to labelled images by a recipe."""
