"""Which files an export's input consists of, and their format."""
