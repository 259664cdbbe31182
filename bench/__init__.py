"""Benchmarks of tldb beside its peers. docs/benchmarks.md gives the method."""
