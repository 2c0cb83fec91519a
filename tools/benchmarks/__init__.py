"""The speed and quality benchmarks. docs/benchmarks.md holds their figures."""
