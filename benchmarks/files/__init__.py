"""Benchmarks of reading and writing files."""
