"""A tree, its leaves and its names: what `tree.json` holds, and how it reads."""
