"""Benchmarks of commands."""
