"""Environments that are stepped together: the unit of play."""
