"""Encoder-decoder networks for question generation."""
