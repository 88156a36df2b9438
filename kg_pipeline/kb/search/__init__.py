"""Exact and fuzzy lookup of entities and relations by id, name or alias."""
