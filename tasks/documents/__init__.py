"""The files that come with photos and tell where they were taken: poses, surfaces and notes."""
