"""An audit's section of the page."""
