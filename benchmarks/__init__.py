"""Benchmarks beside the peers; run each as `python -m benchmarks.NAME --data DIR`."""
