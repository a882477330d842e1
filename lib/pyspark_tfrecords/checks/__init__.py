"""Verification and its report."""
