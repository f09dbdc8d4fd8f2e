"""One writer for each output format. Each takes batches of rows with the same columns."""
