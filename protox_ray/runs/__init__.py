"""The run folder: who owns it, its lock, its stages, results and searches."""
