"""Reads a JPEG, PNG or TIFF of any size: its tags, and its pixels by the window."""
