"""Atari games: their preprocessing, their memory and their objects."""
