"""Errors, progress bars and hardware queries, shared with `kg_pipeline`."""
