"""`convert`: a dataset as Parquet or JSON Lines."""
