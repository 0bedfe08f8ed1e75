"""Environments with several agents, each of which has a seat."""
