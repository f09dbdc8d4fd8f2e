"""Benchmarks of pivots."""
