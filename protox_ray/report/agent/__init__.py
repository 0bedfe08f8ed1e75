"""The section of an agent that nothing explains yet."""
