"""A model on disk: its manifest, its weights, and a home's registry of them."""
