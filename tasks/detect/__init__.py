"""Stage 2: turns the model's scores for one image into findings. Start at `detect`."""
