"""A tree as a program that needs nothing of ours, and acts exactly as the tree does.

`source.py` walks the tree for every language, and `leaves.py` has what depends on the kind of leaf.
"""

from protox_ray.trees.export.python import to_python

__all__ = ["to_python"]
