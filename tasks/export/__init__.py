"""Published layers as files."""
