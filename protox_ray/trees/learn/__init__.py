"""From labelled states to a tree."""
