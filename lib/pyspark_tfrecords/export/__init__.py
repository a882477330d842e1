"""The sequence of an export, and the choice of who reads its input."""
