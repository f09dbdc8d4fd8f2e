"""Feature extraction: convert table columns to vectors with a recipe that can be stored."""
