"""Opening any agent, model or demonstrations by its path."""
