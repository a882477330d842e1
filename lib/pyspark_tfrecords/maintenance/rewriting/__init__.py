"""`rewrite`: writing a dataset's rows again, in place."""
