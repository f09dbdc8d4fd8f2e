"""Timing, data sets and reporting for all benchmarks."""
