"""Plan, write, verify, publish: the one sequence that every interface runs."""
