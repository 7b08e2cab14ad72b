"""The map, the review pages and the API."""
