"""Demonstrations as a table with a row for each step."""
