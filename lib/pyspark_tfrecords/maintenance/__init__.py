"""Looking after a dataset that exists: its history, rolling back, rewriting and pruning."""
