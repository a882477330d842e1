"""libsvm and its relatives."""
