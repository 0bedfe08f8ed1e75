"""A tree in its environment: what it reads there, and compiled ways to play it."""
