"""Moved to `envs/observations/categories.py`."""

from protox_ray.envs.observations.categories import Category, categories_of

__all__ = ["Category", "categories_of"]
