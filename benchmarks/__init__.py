"""Each module times one row of docs/performance.md beside its peer."""
