"""Benchmarks of time against input size, on synthetic data."""
