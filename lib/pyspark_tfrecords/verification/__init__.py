"""Checking shards against what is claimed of them, through TensorFlow."""
