"""How far a finished tree can be trusted."""
