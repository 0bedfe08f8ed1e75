"""Training a finished model further on its agent's answers."""
