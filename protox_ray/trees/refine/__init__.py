"""Improving a fitted tree on its return."""
