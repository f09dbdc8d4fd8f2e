"""Record linkage: blocking, comparisons, a pair classifier and entity resolution."""
