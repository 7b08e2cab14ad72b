"""Settings, grading profiles and training recipes."""
