"""One reader for each input format, and the header detection that text and sheets share."""
