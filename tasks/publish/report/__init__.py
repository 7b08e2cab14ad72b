"""The inspection report of one asset."""
