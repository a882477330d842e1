"""A folder of shards with its manifest: naming, writing, reading and publishing."""
