"""Our own recordings: their Parquet layout and their pictures."""
