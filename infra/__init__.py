"""The servers that Soffit runs by itself."""
