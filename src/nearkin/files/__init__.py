"""Read users' files into tables, and write results."""
