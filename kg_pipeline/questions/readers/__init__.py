"""Readers of question files."""
