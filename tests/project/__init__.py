"""The manual, the demo, the examples and the benchmarks."""
