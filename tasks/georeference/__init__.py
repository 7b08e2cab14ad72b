"""Stage 4: from pixels to places on the earth, each with its method and its error."""
