"""The default clustering method."""
