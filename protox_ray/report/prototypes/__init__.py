"""A prototype model's section of the page."""
