"""The message types of the page, each with its handler."""
