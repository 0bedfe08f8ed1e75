"""Why a tree takes its action in one state, and what would change it."""
