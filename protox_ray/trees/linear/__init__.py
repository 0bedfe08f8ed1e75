"""Trees whose leaves are sparse linear controllers. Read `learner.py` first, then `sizes.py`."""
