"""RLlib's agents."""
