"""Decoding algorithms and detokenization."""
