"""Coordinate systems and shapes that several stages share."""
