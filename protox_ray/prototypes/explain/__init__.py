"""Why a model takes its action in a state."""
