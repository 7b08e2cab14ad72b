"""Drone and survey imagery in, condition records per asset out."""
