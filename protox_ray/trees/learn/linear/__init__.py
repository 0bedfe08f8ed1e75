"""Fitting trees whose leaves are sparse linear controllers. Read `learner.py` first."""
