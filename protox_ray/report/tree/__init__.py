"""A tree's section of the page."""
