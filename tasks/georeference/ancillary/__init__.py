"""The files beside the images: pose files, surfaces and `survey.toml`."""
