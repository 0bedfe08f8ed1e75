"""The tasks that we know by name."""
