"""Sizes in pixels, from the image itself."""
