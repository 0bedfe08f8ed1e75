"""How far a finished model can be trusted."""
