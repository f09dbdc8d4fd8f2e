"""Stored files: the archive container, atomic replacement and file locks."""
