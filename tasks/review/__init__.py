"""What people say of defects. They outrank the model."""
