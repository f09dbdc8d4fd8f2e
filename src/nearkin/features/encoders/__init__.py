"""Column encoders. Each converts one table column to a block of features."""
