"""Scores a bundle on a dataset, and shows where it goes wrong."""
