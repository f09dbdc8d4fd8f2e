"""Benchmarks of durability."""
