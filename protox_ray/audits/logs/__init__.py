"""Checks and audits of a log, with no environment to play."""
