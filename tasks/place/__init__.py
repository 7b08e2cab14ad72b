"""Puts pixels in the world, by the best method that the data allows. See docs/inputs.md."""
