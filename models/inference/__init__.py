"""Runs a bundle over an image of any size, on a CPU or a GPU."""
