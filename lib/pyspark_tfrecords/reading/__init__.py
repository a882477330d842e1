"""Opening TFRecord files, and streaming their records block by block."""
