"""Candidate filters: lower bounds that exclude most rows before any distance is computed."""
