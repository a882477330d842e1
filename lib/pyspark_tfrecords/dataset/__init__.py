"""A dataset's folder: its names and manifest, what else it holds, and publishing to it."""
