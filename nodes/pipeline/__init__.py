"""The four steps behind every node: frame, read, guide, sample."""
