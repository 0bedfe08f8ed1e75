"""A file for each command: it checks the input, and then runs its stages."""
