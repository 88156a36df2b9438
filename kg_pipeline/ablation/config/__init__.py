"""Parsing and validation of a study's configuration."""
