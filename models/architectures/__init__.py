"""The networks: one trunk, the heads that share it, and the second look's transformer."""
