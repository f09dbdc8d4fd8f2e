"""Exact search: bounds rule items out, a space measures the rest, collectors keep the results."""
