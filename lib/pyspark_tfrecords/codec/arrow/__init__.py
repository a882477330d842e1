"""Arrow batches to and from feature values."""
