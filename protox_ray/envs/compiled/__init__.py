"""Stock tasks in compiled code, for searches that play millions of steps."""
