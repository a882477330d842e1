"""Checking rows against expectations, and against another dataset."""
