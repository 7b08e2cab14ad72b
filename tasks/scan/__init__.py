"""Runs all that needs an image's pixels, from one opening of its file, in a worker process."""
