"""Other benchmarks' environments and result files."""
