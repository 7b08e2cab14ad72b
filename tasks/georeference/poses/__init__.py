"""Reads solved cameras from photogrammetry packages, and finds each photo's own."""
