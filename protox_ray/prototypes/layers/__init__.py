"""From an embedding to an action, through prototypes."""
