"""What a run does to its output: modes, partitions, commits and reruns."""
