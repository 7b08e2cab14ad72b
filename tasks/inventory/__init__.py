"""The owner's list of assets."""
