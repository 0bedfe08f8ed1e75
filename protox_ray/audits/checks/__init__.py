"""`protox check`: whether policies keep a user's rules, and which of them is best."""
