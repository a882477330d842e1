"""Column types, the features that they become, and how both widen and merge."""
