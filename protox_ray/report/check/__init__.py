"""A check's section of the page, and its file for CI."""
