"""Benchmarks of de-duplication and record linkage."""
