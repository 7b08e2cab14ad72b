"""The networks: one trunk, the heads that share it, and the second look's transformer."""

from .. import prepare_libraries

prepare_libraries()
