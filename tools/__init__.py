"""Set-up, demo, checks and benchmarks. None of it is needed to use the nodes."""
