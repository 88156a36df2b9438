"""General utilities that perform no file I/O."""
