"""Where a policy fails, what its failures share, and which step would have saved them."""
