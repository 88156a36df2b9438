"""Evaluation of generated questions."""
