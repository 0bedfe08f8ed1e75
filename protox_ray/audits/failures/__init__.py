"""`protox audit`: how often a policy fails, what its failures share, and what would save them."""
