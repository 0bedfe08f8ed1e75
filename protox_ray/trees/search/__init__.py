"""Finding the smallest tree that matches an agent."""
