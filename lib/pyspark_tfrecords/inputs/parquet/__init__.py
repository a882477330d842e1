"""Parquet files, read by the tasks themselves."""
