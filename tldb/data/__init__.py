"""Data sources and output files."""
