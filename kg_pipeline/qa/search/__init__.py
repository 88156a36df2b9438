"""Search over relation paths."""
