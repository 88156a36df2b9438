"""Readers that convert files, frames and other libraries' graphs to triples and names."""
