"""The `soffit` command."""
