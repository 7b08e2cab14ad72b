"""The place of the map and the API in the import order. It holds no code yet."""
