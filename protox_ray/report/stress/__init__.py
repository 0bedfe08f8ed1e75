"""The page of `protox stress`."""
