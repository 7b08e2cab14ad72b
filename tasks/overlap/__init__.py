"""Which images show the same surface, told from their content."""
