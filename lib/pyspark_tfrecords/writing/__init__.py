"""A task's side of an export: Arrow batches in, staged shards out."""
