"""Input files that tasks read by themselves, with no JVM in between."""
