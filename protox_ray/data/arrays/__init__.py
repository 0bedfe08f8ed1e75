"""Demonstrations as arrays, in other tools' files."""
