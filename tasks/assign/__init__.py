"""Stage 5: which asset, element and survey each image and finding belongs to."""
