"""Stage 3: a crack's centre line and width, in pixels."""
