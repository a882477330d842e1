"""Compiling kernels with Numba, and the machine operations and hashes that they share."""
