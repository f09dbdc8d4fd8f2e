"""Benchmarks of integrations."""
