"""A generated survey, for trying Soffit without imagery."""
